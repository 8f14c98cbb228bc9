"""When two structures are the same compound."""

from collections.abc import Sequence
from functools import cache
from itertools import compress

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from atlas.structures.standardise import RejectedStructure, inchikey14

_QUICK_TAUTOMERS = 16
_MOST_ATOMS_FOR_FULL_KEY = 32
_CARBONYL = Chem.MolFromSmarts("[#6]=O")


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
def _enumerator(most_tautomers: int | None = None) -> rdMolStandardize.TautomerEnumerator:
    enumerator = rdMolStandardize.TautomerEnumerator()
    if most_tautomers:
        enumerator.SetMaxTautomers(most_tautomers)
        enumerator.SetReassignStereo(False)
    return enumerator


def match_tautomers(smiles: Sequence[str]) -> list[int]:
    """For standardised SMILES with one tautomer hash: the position of the best drawing of each one's compound.

    Most structures have few tautomers, which gives their keys at once. The others are one compound if their first few
    tautomers meet, and only small ones that this leaves in doubt pay for the whole enumeration.
    """
    mols = [Chem.MolFromSmiles(text) for text in smiles]
    quick = _enumerator(_QUICK_TAUTOMERS)
    found = [quick.Enumerate(mol) for mol in mols]
    complete = [result.status == rdMolStandardize.TautomerEnumeratorStatus.Completed for result in found]
    marks = [set() if all(complete) else set(result.smiles) for result in found]
    for own, result in compress(zip(marks, found, strict=True), complete):
        own.add(inchikey14(quick.PickCanonical(result)))
    compounds = _sharing_a_mark(marks)
    if len(compounds) > 1 and mols[0].GetNumAtoms() <= _MOST_ATOMS_FOR_FULL_KEY:
        for first in map(min, compounds):
            if not complete[first]:
                marks[first].add(metric_key(smiles[first]) or smiles[first])
        compounds = _sharing_a_mark(marks)
    best: dict[int, int] = {}
    for members in compounds:
        best |= dict.fromkeys(members, max(sorted(members), key=lambda member: _plausibility(mols[member])))
    return [best[position] for position in range(len(smiles))]


def _sharing_a_mark(marks: list[set[str]]) -> list[set[int]]:
    groups: list[tuple[set[int], set[str]]] = []
    for position, own in enumerate(marks):
        members, held = {position}, set(own)
        for group in [group for group in groups if group[1] & own]:
            groups.remove(group)
            members |= group[0]
            held |= group[1]
        groups.append((members, held))
    return [members for members, _ in groups]


def _plausibility(mol: Chem.Mol) -> tuple[int, int]:
    return rdMolDescriptors.CalcNumAromaticCarbocycles(mol), len(mol.GetSubstructMatches(_CARBONYL))
