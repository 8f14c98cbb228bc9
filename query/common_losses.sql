-- The commonest strong neutral losses in negative mode. Stored intensities are square roots: 0.3 is 9% of the base peak.
SELECT round(loss, 2) AS loss, count(*) AS spectra
FROM peaks
WHERE ion_type = '[M-H]-' AND loss > 1.6 AND intensity > 0.3
GROUP BY ALL
ORDER BY spectra DESC, loss
LIMIT 20;
