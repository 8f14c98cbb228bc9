-- The structures most like apigenin.
SELECT other.name, other.smiles, tanimoto(other.fingerprint, apigenin.fingerprint) AS similarity
FROM structures AS other, (SELECT fingerprint FROM structures WHERE inchikey14 = 'KZNIFHPLKGYRTM') AS apigenin
ORDER BY similarity DESC, other.smiles
LIMIT 10;
