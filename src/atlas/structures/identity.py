"""When two structures are the same compound."""

from functools import cache

from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize

from atlas.structures.standardise import RejectedStructure, inchikey14


def metric_key(smiles: str) -> str | None:
    """The competition's key: the InChIKey's first block of the canonical tautomer without stereo.

    None for a SMILES that has no key. It takes 35 ms on average for a natural product, and a second at worst.
    """
    mol = Chem.MolFromSmiles(smiles)
    if mol is None:
        return None
    Chem.RemoveStereochemistry(mol)
    try:
        return inchikey14(_enumerator().Canonicalize(mol))
    except (RejectedStructure, Chem.MolSanitizeException, RuntimeError):
        return None


@cache
def _enumerator() -> rdMolStandardize.TautomerEnumerator:
    return rdMolStandardize.TautomerEnumerator()
