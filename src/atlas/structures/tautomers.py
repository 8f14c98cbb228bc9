"""A hash that tautomers share, at a thousandth of the cost of a canonical tautomer.

Moving a hydrogen keeps the graph of heavy atoms, and moves unsaturation along a path from N, O, S or Se. So the hash
takes the graph, each atom's unsaturation where no such path can change it, and the total of each zone where one can.
Atlases store it: a change to its value is a change of format.
"""

import numpy as np
from rdkit import Chem

from atlas.chem.elements import ELEMENTS
from atlas.jit import kernel
from atlas.structures.graphs import BEGIN, CHARGE, ELEMENT, END, HYDROGENS, read_graph

_CARBON = ELEMENTS.index("C")
# Zero for the elements that no path runs through.
_VALENCES = np.array([{"C": 4, "N": 3, "O": 2, "S": 2, "Se": 2}.get(symbol, 0) for symbol in ELEMENTS])
_LONGEST_PATH = 6  # bonds from a heteroatom to the furthest carbon that RDKit's rules change
_REFINEMENTS = 12


def tautomer_hash(mol: Chem.Mol) -> int:
    """Of a standardised molecule."""
    return _hash(*read_graph(mol))


@kernel
def _hash(atoms: np.ndarray, bonds: np.ndarray) -> int:
    size = len(atoms)
    carbon = atoms[:, ELEMENT] == _CARBON
    room = np.zeros(size, np.int64)  # for hydrogens or further bond orders
    for atom in range(size):
        charge = atoms[atom, CHARGE]
        room[atom] = _VALENCES[atoms[atom, ELEMENT]] + (-abs(charge) if carbon[atom] else charge)
    for bond in bonds:
        room[bond[BEGIN]] -= 1
        room[bond[END]] -= 1
    unsaturation = np.maximum(room - atoms[:, HYDROGENS], 0)

    # Start by allowing every path, then close the atoms that stay saturated in all tautomers, until none is left.
    is_open = room > 0
    while True:
        mobile = _path_ends(bonds, is_open, carbon)
        totals = _zone_totals(bonds, is_open, unsaturation)
        closing = is_open & ((totals == 0) | (~mobile & (unsaturation == 0)))
        if not closing.any():
            break
        is_open &= ~closing

    colours = np.empty(size, np.int64)
    for atom in range(size):
        state = -totals[atom] if mobile[atom] else unsaturation[atom] * carbon[atom]
        colours[atom] = _mix(64 * state + atoms[atom, ELEMENT])
    for _ in range(_REFINEMENTS):
        sums = 3 * colours
        for bond in bonds:
            sums[bond[BEGIN]] += colours[bond[END]]
            sums[bond[END]] += colours[bond[BEGIN]]
        for atom in range(size):
            colours[atom] = _mix(sums[atom])
    return _mix(colours.sum() + atoms[:, HYDROGENS].sum() - atoms[:, CHARGE].sum())


@kernel
def _path_ends(bonds: np.ndarray, is_open: np.ndarray, carbon: np.ndarray) -> np.ndarray:
    """The open heteroatoms, and the atoms an even number of steps from one through open atoms, never turning back."""
    ends = is_open & ~carbon
    walks = ends.astype(np.int64)  # how many end at each atom
    along = np.zeros((len(bonds), 2), np.int64)  # and how many came along each bond, in each direction
    for step in range(1, _LONGEST_PATH + 1):
        arrivals = np.zeros_like(walks)
        for number in range(len(bonds)):
            begin, end = bonds[number, BEGIN], bonds[number, END]
            if is_open[begin] and is_open[end]:
                forth, back = walks[begin] - along[number, 1], walks[end] - along[number, 0]
                along[number, 0], along[number, 1] = forth, back
                arrivals[end] += forth
                arrivals[begin] += back
        walks = arrivals
        if step % 2 == 0:
            ends |= walks > 0
    return ends


@kernel
def _zone_totals(bonds: np.ndarray, is_open: np.ndarray, unsaturation: np.ndarray) -> np.ndarray:
    """For each atom, the unsaturation of all the open atoms connected to it."""
    zones = np.arange(len(is_open))
    changed = True
    while changed:
        changed = False
        for bond in bonds:
            begin, end = bond[BEGIN], bond[END]
            if is_open[begin] and is_open[end] and zones[begin] != zones[end]:
                zones[begin] = zones[end] = min(zones[begin], zones[end])
                changed = True
    totals = np.zeros(len(zones), np.int64)
    for atom in range(len(zones)):
        totals[zones[atom]] += unsaturation[atom]
    return totals[zones]


@kernel
def _mix(value: int) -> int:
    """Scramble 64 bits, wrapping on overflow."""
    bits = np.uint64(value) + np.uint64(0x632BE59BD9B4E019)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]
