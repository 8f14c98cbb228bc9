"""What a graph says about its bonds: neighbours, rings, and how readily each breaks."""

import numpy as np

from atlas.chem.elements import ELEMENTS
from atlas.jit import kernel
from atlas.structures.graphs import AROMATIC, BEGIN, DOUBLE, ELEMENT, END, KIND, SINGLE, TRIPLE

_CARBON = ELEMENTS.index("C")


@kernel
def adjacency(atom_count: int, bonds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atom `a` has `neighbours[starts[a]:starts[a + 1]]`, reached through `via` at the same positions."""
    starts = np.zeros(atom_count + 2, np.int64)
    for bond in range(len(bonds)):
        starts[bonds[bond, BEGIN] + 2] += 1
        starts[bonds[bond, END] + 2] += 1
    for atom in range(atom_count):
        starts[atom + 2] += starts[atom + 1]
    neighbours = np.empty(2 * len(bonds), np.int64)
    via = np.empty(2 * len(bonds), np.int64)
    for bond in range(len(bonds)):
        for side in range(2):
            place = starts[bonds[bond, side] + 1]
            neighbours[place], via[place] = bonds[bond, 1 - side], bond
            starts[bonds[bond, side] + 1] += 1
    return starts, neighbours, via


@kernel
def ring_sizes(atom_count: int, bonds: np.ndarray) -> np.ndarray:
    """The smallest ring through each bond, or 0."""
    starts, neighbours, via = adjacency(atom_count, bonds)
    sizes = np.zeros(len(bonds), np.int64)
    steps = np.empty(atom_count, np.int64)
    queue = np.empty(atom_count, np.int64)
    for bond in range(len(bonds)):
        steps[:] = 0
        queue[0], head, tail = bonds[bond, END], 0, 1
        steps[queue[0]] = 1
        while head < tail and steps[bonds[bond, BEGIN]] == 0:
            atom = queue[head]
            head += 1
            for place in range(starts[atom], starts[atom + 1]):
                if via[place] != bond and steps[neighbours[place]] == 0:
                    steps[neighbours[place]] = steps[atom] + 1
                    queue[tail] = neighbours[place]
                    tail += 1
        sizes[bond] = steps[bonds[bond, BEGIN]]
    return sizes


@kernel
def bond_costs(atoms: np.ndarray, bonds: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """A small whole number per bond, lowest for those that collisions break first."""
    heteroatoms = np.zeros(len(atoms), np.int64)  # bonded to each atom
    stiffest = np.zeros(len(atoms), np.int64)
    for bond in range(len(bonds)):
        for side in range(2):
            atom = bonds[bond, side]
            heteroatoms[atom] += atoms[bonds[bond, 1 - side], ELEMENT] != _CARBON
            stiffest[atom] = max(stiffest[atom], bonds[bond, KIND])
    costs = np.empty(len(bonds), np.int64)
    for bond in range(len(bonds)):
        first, second, kind = bonds[bond, BEGIN], bonds[bond, END], bonds[bond, KIND]
        if atoms[first, ELEMENT] != _CARBON:
            first, second = second, first
        polar = atoms[second, ELEMENT] != _CARBON
        if kind == TRIPLE:
            cost = 9
        elif kind == DOUBLE:
            cost = 4 if polar else 6
        elif kind == AROMATIC:
            cost = 3 if polar or heteroatoms[first] + heteroatoms[second] > 0 else 4
        elif not polar:
            plain = heteroatoms[first] + heteroatoms[second] == 0 and max(stiffest[first], stiffest[second]) == SINGLE
            cost = 4 if plain and rings[bond] == 0 else 3
        elif stiffest[first] == AROMATIC:
            cost = 3
        else:  # glycosides, esters and amides go before lone alcohols and amines
            cost = 1 if heteroatoms[first] > 1 and rings[bond] == 0 else 2
        costs[bond] = cost
    return costs
