-- The structures within 10 ppm of a neutral mass.
SELECT name, formula, smiles, round((search_mass / 270.0528 - 1) * 1e6, 1) AS error_ppm
FROM mass_window(270.0528, 10)
ORDER BY smiles;
