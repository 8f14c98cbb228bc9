-- Protonated structures that are predicted to give the A-ring ion of flavonoids, C7H5O4+, and to lose water.
SELECT name, smiles, precursor_mz
FROM spectra
WHERE ion_type = '[M+H]+' AND has_fragment(mz, 153.0182) AND has_loss(mz, precursor_mz, 18.0106)
ORDER BY precursor_mz, smiles
LIMIT 100;
