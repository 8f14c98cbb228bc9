"""A structure as lines and labels, for the browser and for matplotlib alike.

RDKit's own drawing module needs X11 libraries that servers and containers often lack, so only its layout is used.
"""

from typing import NamedTuple

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDepictor

from atlas.report.notation import raised_charge, subscripted

BOND_LENGTH = 30
_LABEL_RADIUS = 9
_LINE_GAP = 5


class Label(NamedTuple):
    atom: int
    before: str
    symbol: str  # centred on the atom
    after: str


class Depiction(NamedTuple):
    """In whole units from the top left. Atoms are in the order of the SMILES."""

    atoms: list[list[int]]  # x, y
    bonds: list[tuple[int, int]]
    lines: list[list[int]]  # x, y, x, y
    labels: list[Label]


def depict(smiles: str) -> Depiction:
    mol = Chem.MolFromSmiles(smiles)
    Chem.Kekulize(mol, clearAromaticFlags=True)
    rdDepictor.Compute2DCoords(mol, useRingTemplates=True)
    rdDepictor.StraightenDepiction(mol)
    points = mol.GetConformer().GetPositions() @ np.array([1, -1j, 0]) * BOND_LENGTH / 1.5  # x + iy
    points -= points.real.min() + 1j * points.imag.min()
    bonds = [mol.GetBondWithIdx(index) for index in range(mol.GetNumBonds())]
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    neighbours: list[list[int]] = [[] for _ in points]
    for first, second in ends:
        neighbours[first].append(second)
        neighbours[second].append(first)

    labels = []
    for index, others in enumerate(neighbours):
        atom = mol.GetAtomWithIdx(index)
        if atom.GetAtomicNum() != 6 or atom.GetFormalCharge() or not others:
            count = atom.GetTotalNumHs()
            hydrogens = subscripted(f"H{count}") if count > 1 else "H" * count
            before, after = (hydrogens, "") if sum(points[others] - points[index]).real > 5 else ("", hydrogens)
            labels.append(Label(index, before, atom.GetSymbol(), after + raised_charge(atom.GetFormalCharge())))

    rings = sorted(mol.GetRingInfo().AtomRings(), key=lambda ring: abs(len(ring) - 6))
    clearance = dict.fromkeys((label.atom for label in labels), _LABEL_RADIUS)
    lines = []
    for bond, (first, second) in zip(bonds, ends, strict=True):
        start, stop = complex(points[first]), complex(points[second])
        along = (stop - start) / (abs(stop - start) or 1)
        order, side = int(bond.GetBondTypeAsDouble()), 0.0
        if order == 2 and min(len(neighbours[first]), len(neighbours[second])) > 1:
            inside = next((ring for ring in rings if first in ring and second in ring), neighbours[first])
            side = 1 if ((points[list(inside)].mean() - start) / along).imag > 0 else -1
        # A second line lies inside its ring and is shorter; with no inside, the lines straddle the bond.
        for shift in (0, side) if side else (line - (order - 1) / 2 for line in range(order)):
            inset, across = _LINE_GAP * 0.7 * abs(side * shift), 1j * along * shift * _LINE_GAP
            head = start + along * clearance.get(first, inset) + across
            tail = stop - along * clearance.get(second, inset) + across
            lines.append([round(value) for value in (head.real, head.imag, tail.real, tail.imag)])
    return Depiction(np.round([points.real, points.imag]).T.astype(int).tolist(), ends, lines, labels)
