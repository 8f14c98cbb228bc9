"""One drawing for a compound that sources draw in several ways: its charges and its mobile hydrogens."""

from itertools import combinations, pairwise
from math import comb

from rdkit import Chem

_smarts = Chem.MolFromSmarts

_PROTONATED = _smarts("[+;!H0;!#6;!$(*~[-])]")
_DEPROTONATED = _smarts("[-;!#5;!$(*~[+]);!X4;!X5;!X6]")
# A protonated N-oxide, then acids from the strongest.
_ACIDS = [_smarts(f"[OH;$(O{partner})]") for partner in ("[#7+]", "S=O", "P=O", "C=O")]

# A hydrogen moves from the first atom of a match to the last, and the bonds between them change places.
_SHIFTS = [
    _smarts(pattern)
    for pattern in (
        "[O,S;X2H1]-[CX3]=[NX2]",  # imidic acid to amide
        "[O,S;X2H1]-c:[nX2]",  # 2-hydroxypyridine to 2-pyridone
        "[OH]-[c;r6]:c:c:[nX2;r6]",  # 4-hydroxypyridine to 4-pyridone
        "[nH;+0]:c=[NX2;!R]",  # imino to amino, as on adenine
        "[NH2]-[CX3;!R]=[NX2;H0;$(N[CX4])]",  # amidines and guanidines end in =NH
        # Enols, but not those that a ring and a carbonyl hold in place, such as ascorbic acid.
        "[OH]-[CX3;!$(C(-O)-[#7,#8,#16])]=;!@[CX3;!R;!$(C-[#7])]",
        "[OH]-[CX3;R;!$(C-[#6]=[O,N]);!$(C(-O)-[#7,#8,#16])]=[CX3;!$(C-[#6]=[O,N,C]);!$(C-[#7])]",
    )
]
_MOBILE_DONOR = _smarts("[$([O,S;X2H1][#6X3]=,:[#7,C]),$([OH]c:c:c:n),$([nH]c=N),$([NH2]C=N)]")
_RING_NH = _smarts("[nH;+0]")
_RING_N = _smarts("[nX2;+0]")
_LACTAM = _smarts("[nH]:c=[O,S]")
_MOST_PLACEMENTS = 40


def neutralise(mol: Chem.Mol) -> None:
    """Make acids and bases neutral. A permanent cation stays, as a zwitterion if it has an acid."""
    for pattern, step in ((_PROTONATED, -1), (_DEPROTONATED, 1)):
        for (index,) in mol.GetSubstructMatches(pattern):
            _add_proton(mol.GetAtomWithIdx(index), step)
    Chem.SanitizeMol(mol)
    for acid in _ACIDS:
        while Chem.GetFormalCharge(mol) > 0 and (matches := _in_canonical_order(mol, acid)):
            _add_proton(mol.GetAtomWithIdx(matches[0][0]), -1)
            mol.UpdatePropertyCache()


def settle_hydrogens(mol: Chem.Mol) -> Chem.Mol:
    """Prefer amide, keto and amino forms, and put each ring NH in one fixed place."""
    while mol.HasSubstructMatch(_MOBILE_DONOR) and (shifted := _shift_once(mol)) is not None:
        mol = shifted
    if mol.HasSubstructMatch(_RING_NH) and mol.HasSubstructMatch(_RING_N):
        mol = Chem.MolFromSmiles(Chem.MolToSmiles(mol))  # ring systems are then met in a fixed order
        for nitrogens in _nitrogens_by_ring_system(mol):
            mol = _place_ring_hydrogens(mol, nitrogens)
    return mol


def _shift_once(mol: Chem.Mol) -> Chem.Mol | None:
    """The molecule after the first rule that applies, or None if none does."""
    for pattern in _SHIFTS:
        matches = _in_canonical_order(mol, pattern)
        # All at once is what a peptide needs; one at a time is for rings that cannot take them all.
        for chosen in [matches, *([match] for match in matches)] if matches else []:
            if (shifted := _shift(mol, chosen)) is not None:
                return shifted
    return None


def _shift(mol: Chem.Mol, paths: list[tuple[int, ...]]) -> Chem.Mol | None:
    shifted = Chem.Mol(mol)
    used: set[int] = set()
    for path in paths:
        if not used.isdisjoint(path):
            continue
        used.update(path)
        _add_hydrogens(shifted.GetAtomWithIdx(path[0]), -1)
        _add_hydrogens(shifted.GetAtomWithIdx(path[-1]), 1)
        for position, atoms in enumerate(pairwise(path)):
            bond = shifted.GetBondBetweenAtoms(*atoms)
            if not bond.GetIsAromatic():
                bond.SetBondType(Chem.BondType.SINGLE if position % 2 else Chem.BondType.DOUBLE)
    return shifted if _is_valid(shifted) else None


def _nitrogens_by_ring_system(mol: Chem.Mol) -> list[list[int]]:
    """The aromatic nitrogens that have or could take a hydrogen, grouped by fused aromatic system."""
    nitrogens = {index for pattern in (_RING_NH, _RING_N) for (index,) in mol.GetSubstructMatches(pattern)}
    systems: list[set[int]] = []
    for ring in map(set, mol.GetRingInfo().AtomRings()):
        # Across a porphyrin's large ring, moving a hydrogen also moves double bonds that are not aromatic.
        if len(ring) < 8 and all(mol.GetAtomWithIdx(index).GetIsAromatic() for index in ring):
            fused = ring.union(*(system for system in systems if system & ring))
            systems = [*(system for system in systems if not system & ring), fused]
    return [sorted(system & nitrogens) for system in systems]


def _place_ring_hydrogens(mol: Chem.Mol, nitrogens: list[int]) -> Chem.Mol:
    held = {index for index in nitrogens if mol.GetAtomWithIdx(index).GetTotalNumHs()}
    if not 1 < comb(len(nitrogens), len(held)) <= _MOST_PLACEMENTS:
        return mol
    placements = [mol]
    for chosen in map(set, combinations(nitrogens, len(held))):
        if chosen != held:
            placed = Chem.Mol(mol)
            for index in chosen ^ held:
                _add_hydrogens(placed.GetAtomWithIdx(index), 1 if index in chosen else -1)
            if _is_valid(placed):
                placements.append(placed)
    return min(placements, key=lambda placed: _placement_cost(placed, nitrogens))


def _placement_cost(mol: Chem.Mol, nitrogens: list[int]) -> tuple[int, int, int, str]:
    """Aromatic first, then lactams, then NH in five-membered rings; the SMILES settles what is left."""
    atoms = [mol.GetAtomWithIdx(index) for index in nitrogens]
    return (
        -len(mol.GetAromaticAtoms()),
        -len(mol.GetSubstructMatches(_LACTAM)),
        -sum(atom.GetTotalNumHs() for atom in atoms if atom.IsInRingSize(5)),
        Chem.MolToSmiles(mol),
    )


def _in_canonical_order(mol: Chem.Mol, pattern: Chem.Mol) -> list[tuple[int, ...]]:
    matches = list(mol.GetSubstructMatches(pattern, uniquify=False))
    if len(matches) > 1:
        ranks = list(Chem.CanonicalRankAtoms(mol, includeChirality=False))
        matches.sort(key=lambda match: [ranks[index] for index in match])
    return matches


def _add_hydrogens(atom: Chem.Atom, count: int) -> None:
    atom.SetNumExplicitHs(atom.GetTotalNumHs() + count)
    atom.SetNoImplicit(True)
    atom.UpdatePropertyCache(strict=False)


def _add_proton(atom: Chem.Atom, count: int) -> None:
    _add_hydrogens(atom, count)
    atom.SetFormalCharge(atom.GetFormalCharge() + count)


def _is_valid(mol: Chem.Mol) -> bool:
    return Chem.SanitizeMol(mol, catchErrors=True) == Chem.SanitizeFlags.SANITIZE_NONE
