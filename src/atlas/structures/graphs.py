"""Molecules as flat arrays of heavy atoms and bonds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from rdkit import Chem

from atlas.chem.elements import ELEMENTS
from atlas.spectra.peaks import gather_ranges, offsets_from_counts

ELEMENT, HYDROGENS, CHARGE = range(3)  # the columns of `atoms`
BEGIN, END, KIND = range(3)  # the columns of `bonds`
SINGLE, AROMATIC, DOUBLE, TRIPLE = range(4)

_ELEMENT_INDEX = {Chem.GetPeriodicTable().GetAtomicNumber(symbol): index for index, symbol in enumerate(ELEMENTS)}
_KIND_BY_DOUBLED_ORDER = np.array([SINGLE, SINGLE, SINGLE, AROMATIC, DOUBLE, DOUBLE, TRIPLE, TRIPLE, TRIPLE])


class Graphs(NamedTuple):
    """Molecule `i` has `atoms[atom_offsets[i]:atom_offsets[i + 1]]`, and bonds likewise."""

    atoms: np.ndarray  # int16
    atom_offsets: np.ndarray
    bonds: np.ndarray  # int16, with atoms numbered within their molecule
    bond_offsets: np.ndarray

    @classmethod
    def from_smiles(cls, smiles: Iterable[str]) -> "Graphs":
        """Read standardised SMILES, keeping their atom order."""
        pairs = [read_graph(Chem.MolFromSmiles(text)) for text in smiles]
        nothing = np.zeros((0, 3), np.int16)
        return cls(
            np.concatenate([nothing, *(atoms for atoms, _ in pairs)]),
            offsets_from_counts(np.array([len(atoms) for atoms, _ in pairs], np.int64)),
            np.concatenate([nothing, *(bonds for _, bonds in pairs)]),
            offsets_from_counts(np.array([len(bonds) for _, bonds in pairs], np.int64)),
        )

    @property
    def sizes(self) -> np.ndarray:
        """Heavy atoms per molecule."""
        return np.diff(self.atom_offsets)

    def take(self, rows: np.ndarray) -> "Graphs":
        atoms, atom_offsets = gather_ranges(self.atom_offsets[rows], self.atom_offsets[rows + 1])
        bonds, bond_offsets = gather_ranges(self.bond_offsets[rows], self.bond_offsets[rows + 1])
        return Graphs(self.atoms[atoms], atom_offsets, self.bonds[bonds], bond_offsets)

    def molecule(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """One molecule's atoms and bonds."""
        return (
            self.atoms[self.atom_offsets[row] : self.atom_offsets[row + 1]],
            self.bonds[self.bond_offsets[row] : self.bond_offsets[row + 1]],
        )


def read_graph(mol: Chem.Mol) -> tuple[np.ndarray, np.ndarray]:
    atoms = [
        (_ELEMENT_INDEX[atom.GetAtomicNum()], atom.GetTotalNumHs(), atom.GetFormalCharge())
        for atom in map(mol.GetAtomWithIdx, range(mol.GetNumAtoms()))
    ]
    # One call for all bonds: each Python call into RDKit costs about a microsecond.
    orders = Chem.GetAdjacencyMatrix(mol, useBO=True)
    begin, end = np.nonzero(np.triu(orders + orders.T))
    kinds = _KIND_BY_DOUBLED_ORDER[(2 * orders[begin, end]).astype(np.int64)]
    return np.array(atoms, np.int16), np.stack([begin, end, kinds], axis=1).astype(np.int16)
