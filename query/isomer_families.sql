-- The formulas with the most structures, and how many of those have a measured spectrum.
SELECT formula, count(*) AS structures, count_if(inchikey14 IN (SELECT inchikey14 FROM library))::BIGINT AS measured
FROM structures
GROUP BY formula
ORDER BY structures DESC, formula
LIMIT 20;
