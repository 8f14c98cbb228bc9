"""Graphs to the padded tensors that the network takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from atlas.chem.elements import ELEMENTS
from atlas.jit import kernel
from atlas.models.ions import FORMULA_FEATURES, Vocabulary, describe, list_ions, look_up
from atlas.structures.fragments import ELEMENT_KEYS, HYDROGEN, KEY_UNIT, enumerate_fragments
from atlas.structures.graphs import CHARGE, ELEMENT, HYDROGENS, KIND, Graphs
from atlas.structures.topology import bond_costs, ring_sizes

ATOM_FEATURES = 48
EDGE_FEATURES = 16
ION_FEATURES = 2 * FORMULA_FEATURES
FRAGMENT_FEATURES = ION_FEATURES + 12


class Molecule(NamedTuple):
    """One molecule's arrays. Edges are directed: two to a bond."""

    atoms: np.ndarray  # (atoms, features)
    edges: np.ndarray  # (edges, features)
    ends: np.ndarray  # (2, edges): source and target atoms
    members: np.ndarray  # (fragments, atoms)
    cuts: np.ndarray  # (fragments, edges): those that leave the fragment
    fragments: np.ndarray  # (fragments, features)
    fragment_ions: np.ndarray  # (shifts, fragments)
    ions: np.ndarray  # (ions, features)
    parents: np.ndarray  # (small losses, ions)
    words: np.ndarray  # (2, ions): the ion's and the loss's numbers in the vocabulary
    masses: np.ndarray  # (ions,), without the electron
    counts: np.ndarray  # (ions, elements)
    total: np.ndarray  # (elements,): the molecule less a proton for each permanent charge

    @property
    def mass(self) -> float:
        return float(self.total @ ELEMENT_KEYS * KEY_UNIT)


class Batch(NamedTuple):
    """The same arrays with a leading axis of molecules. Padding is zero, and a missing ion points at padding."""

    atoms: torch.Tensor
    edges: torch.Tensor
    ends: torch.Tensor
    members: torch.Tensor
    cuts: torch.Tensor
    fragments: torch.Tensor
    fragment_ions: torch.Tensor
    ions: torch.Tensor
    parents: torch.Tensor
    words: torch.Tensor
    masses: torch.Tensor
    molecule_masses: torch.Tensor


def featurise(atoms: np.ndarray, bonds: np.ndarray, vocabulary: Vocabulary) -> Molecule:
    rings = ring_sizes(len(atoms), bonds)
    costs = bond_costs(atoms, bonds, rings)
    members, _, paid = enumerate_fragments(atoms, bonds, costs)
    atom_features, edges, ends = _describe_graph(atoms, bonds, rings)
    cuts, fragments, fragment_counts, total = _describe_fragments(atoms, ends, rings, members, paid)
    counts, keys, fragment_ions, parents = list_ions(
        fragment_counts, total, vocabulary.ions[: vocabulary.proposed], vocabulary.losses[: vocabulary.proposed]
    )
    ions = np.zeros((len(keys), ION_FEATURES), np.float32)
    describe(counts, total, ions)
    words = np.stack([look_up(vocabulary.ion_table, keys), look_up(vocabulary.loss_table, total @ ELEMENT_KEYS - keys)])
    return Molecule(
        atom_features, edges, ends, members, cuts, fragments, fragment_ions, ions, parents, words, keys * KEY_UNIT,
        counts, total,
    )  # fmt: skip


def prepare(
    graphs: Graphs, rows: np.ndarray, vocabulary: Vocabulary, device: torch.device
) -> tuple[list[Molecule], Batch]:
    molecules = [featurise(*graphs.molecule(row), vocabulary) for row in rows]
    return molecules, _collate(molecules, device)


def _collate(molecules: Sequence[Molecule], device: torch.device) -> Batch:
    # Few distinct shapes, because the CPU's matrix kernels are compiled for each.
    atoms = _rounded_up(max(len(molecule.atoms) for molecule in molecules), 8)
    edges = _rounded_up(max(len(molecule.edges) for molecule in molecules), 16)
    fragments = _rounded_up(max(len(molecule.fragments) for molecule in molecules), 64)
    ions = _rounded_up(max(len(molecule.ions) for molecule in molecules) + 1, 128)

    def pad(name: str, rows: int | None, columns: int | None = None, *, fill: int = 0) -> torch.Tensor:
        arrays = [np.atleast_2d(getattr(molecule, name)) for molecule in molecules]
        shape = (len(arrays), rows or arrays[0].shape[0], columns or arrays[0].shape[1])
        padded = np.full(shape, fill, arrays[0].dtype)
        for target, array in zip(padded, arrays, strict=True):
            target[: array.shape[0], : array.shape[1]] = array
        if fill:
            padded[padded < 0] = fill
        return torch.from_numpy(padded).to(device)

    return Batch(
        atoms=pad("atoms", atoms),
        edges=pad("edges", edges),
        ends=pad("ends", None, edges),
        members=pad("members", fragments, atoms),
        cuts=pad("cuts", fragments, edges),
        fragments=pad("fragments", fragments),
        fragment_ions=pad("fragment_ions", None, fragments, fill=ions - 1),
        ions=pad("ions", ions),
        parents=pad("parents", None, ions, fill=ions - 1),
        words=pad("words", None, ions),
        masses=pad("masses", None, ions)[:, 0],
        molecule_masses=torch.tensor([molecule.mass for molecule in molecules], dtype=torch.float64, device=device),
    )


def _rounded_up(size: int, step: int) -> int:
    return max(1, -(-size // step)) * step


@kernel
def _describe_graph(atoms: np.ndarray, bonds: np.ndarray, rings: np.ndarray) -> tuple[np.ndarray, ...]:
    """Column 0 of both feature arrays is 1, which tells real rows from padding."""
    atom_features = np.zeros((len(atoms), ATOM_FEATURES), np.float32)
    edges = np.zeros((2 * len(bonds), EDGE_FEATURES), np.float32)
    ends = np.empty((2, 2 * len(bonds)), np.int64)
    degrees, ring_degrees = np.zeros((2, len(atoms)), np.int64)
    for edge in range(len(edges)):
        bond, side = divmod(edge, 2)
        atom, ring = bonds[bond, side], min(max(rings[bond] - 2, 0), 7)
        ends[0, edge], ends[1, edge] = atom, bonds[bond, 1 - side]
        edges[edge, 0] = edges[edge, 1 + bonds[bond, KIND]] = edges[edge, 5 + ring] = 1
        edges[edge, 13] = ring > 0
        degrees[atom] += 1
        ring_degrees[atom] += ring > 0
        atom_features[atom, 1 + bonds[bond, KIND]] = atom_features[atom, 5 + ring] = 1
    for atom in range(len(atoms)):
        atom_features[atom, 0] = atom_features[atom, 13 + min(degrees[atom], 4)] = 1
        atom_features[atom, 18 + min(ring_degrees[atom], 4)] = 1
        atom_features[atom, 23 + min(atoms[atom, HYDROGENS], 3)] = 1
        atom_features[atom, 27], atom_features[atom, 28] = atoms[atom, CHARGE] > 0, atoms[atom, CHARGE] < 0
        atom_features[atom, 29 + atoms[atom, ELEMENT]] = 1
    return atom_features, edges, ends


@kernel
def _describe_fragments(
    atoms: np.ndarray, ends: np.ndarray, rings: np.ndarray, members: np.ndarray, paid: np.ndarray
) -> tuple[np.ndarray, ...]:
    cuts = np.zeros((len(members), ends.shape[1]), np.uint8)
    features = np.zeros((len(members), FRAGMENT_FEATURES), np.float32)
    counts = np.zeros((len(members), len(ELEMENTS)), np.int64)
    for fragment in range(len(members)):
        charge, cut_count, ring_cuts = 0, 0, 0
        for atom in range(len(atoms)):
            if members[fragment, atom]:
                counts[fragment, atoms[atom, ELEMENT]] += 1
                counts[fragment, HYDROGEN] += atoms[atom, HYDROGENS]
                charge += atoms[atom, CHARGE]
        counts[fragment, HYDROGEN] -= charge
        for edge in range(ends.shape[1]):
            if members[fragment, ends[0, edge]] > members[fragment, ends[1, edge]]:
                cuts[fragment, edge] = 1
                cut_count += 1
                ring_cuts += rings[edge // 2] > 0
        features[fragment, ION_FEATURES + min(cut_count, 6)] = 1
        features[fragment, ION_FEATURES + 7] = ring_cuts / 2
        features[fragment, ION_FEATURES + 8] = paid[fragment] / 6
        features[fragment, ION_FEATURES + 9] = charge
    describe(counts, counts[0], features)
    return cuts, features, counts, counts[0]
