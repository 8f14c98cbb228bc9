"""Fragments of a molecule, cheapest first, under a fixed cap on work.

One cleavage cuts a bridge or two bonds of a ring. Fragments are taken in order of the summed cost of their
cleavages, so weak bonds are followed deep (a saponin sheds its sugars, then opens a ring) and strong ones are not.
"""

import numpy as np

from atlas.chem.elements import ELEMENT_MASSES, ELEMENTS
from atlas.jit import kernel
from atlas.structures.graphs import ELEMENT, HYDROGENS, Graphs
from atlas.structures.topology import adjacency, bond_costs, ring_sizes

MAX_FRAGMENTS = 512
# A formula's key is its mass in nanodaltons: keys add and subtract as formulas do, and sort by mass.
KEY_UNIT = 1e-9
ELEMENT_KEYS = np.round(ELEMENT_MASSES / KEY_UNIT).astype(np.int64)
HYDROGEN = ELEMENTS.index("H")

_MAX_COST = 18
_MAX_CLEAVED = 160  # fragments that are cleaved further
_MAX_QUEUED = 60_000
# Without a quota, the many ways to lose the same few waters would fill the cap.
_PER_FORMULA, _PER_FORMULA_FIRST_CLEAVAGE, _CLEAVED_PER_FORMULA = 3, 8, 2
_TABLE_SIZE = 4096
_LABELS = np.random.default_rng(0).integers(1, 2**53, 2048)
# A queued piece is [LOW, HIGH) less [GAP_LOW, GAP_HIGH) of its parent's depth-first order, or all the rest.
_NEXT, _PARENT, _LOW, _HIGH, _GAP_LOW, _GAP_HIGH, _INSIDE, _KEY, _LABEL = range(9)


@kernel
def table_place(table: np.ndarray, key: int) -> int:
    """Where a non-zero key is, or belongs, in an open-addressed table whose size is a power of two."""
    place = ((key * 0x2545F4914F6CDD1D) >> 40) & (len(table) - 1)
    while table[place] != 0 and table[place] != key:
        place = (place + 1) & (len(table) - 1)
    return place


@kernel
def _cuts(
    member: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, via: np.ndarray, costs: np.ndarray,
    order: np.ndarray, found: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fill `order` depth first and `found` with (low, high, gap low, gap high, cost); return both lengths.

    Each back edge has a random label, and a tree edge the XOR of the back edges that span it. A bridge's label is
    zero, and two bonds cut a ring open exactly when their labels are equal.
    """
    position = np.full(len(member), -1, np.int64)
    work = np.zeros((7, len(member) + len(costs)), np.int64)
    cursor, parent, entry, stop, label, back_label, back_cost = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6],
    )  # fmt: skip
    order[0] = np.argmax(member)
    position[order[0]], cursor[0], entry[0] = 0, starts[order[0]], -1
    size, back_count, here = 1, 0, 0
    while True:
        place = cursor[here]
        if place == starts[order[here] + 1]:
            stop[here] = size
            if here == 0:
                break
            label[parent[here]] ^= label[here]
            here = parent[here]
            continue
        cursor[here] += 1
        other, bond = neighbours[place], via[place]
        if not member[other] or bond == entry[here]:
            continue
        if position[other] < 0:
            order[size], position[other] = other, size
            cursor[size], parent[size], entry[size] = starts[other], here, bond
            here = size
            size += 1
        elif position[other] < here:
            back_label[back_count], back_cost[back_count] = _LABELS[-1 - bond], costs[bond]
            label[here] ^= back_label[back_count]
            label[position[other]] ^= back_label[back_count]
            back_count += 1

    count = 0
    for low in range(1, size):
        closing = 0 if label[low] == 0 else -1
        for back in range(back_count):
            if back_label[back] == label[low]:
                closing = back_cost[back]
        for gap in range(low, stop[low] if label[low] else low + 1):
            if (closing < 0 if gap == low else label[gap] != label[low]) or count == len(found):
                continue
            found[count, 0], found[count, 1], found[count, 2] = low, stop[low], gap
            found[count, 3] = gap if gap == low else stop[gap]
            found[count, 4] = costs[entry[low]] + (closing if gap == low else costs[entry[gap]])
            count += 1
    return size, count


@kernel
def enumerate_fragments(
    atoms: np.ndarray, bonds: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fragment's atoms (a row of flags), formula key and cost. The first is the whole molecule."""
    starts, neighbours, via = adjacency(len(atoms), bonds)
    members = np.zeros((MAX_FRAGMENTS, len(atoms)), np.uint8)
    orders = np.empty((MAX_FRAGMENTS, len(atoms)), np.int64)
    sizes, keys, paid = np.zeros((3, MAX_FRAGMENTS), np.int64)
    seen, formulas, formula_uses = np.zeros((3, _TABLE_SIZE), np.int64)
    key_sums, label_sums = np.zeros((2, len(atoms) + 1), np.int64)
    found = np.empty((4096, 5), np.int64)
    queue = np.empty((_MAX_QUEUED, 9), np.int64)
    heads = np.full(_MAX_COST + 1, -1, np.int64)  # one linked list per cost, first in, first out
    tails = np.full(_MAX_COST + 1, -1, np.int64)

    members[0] = 1
    count, queued, cleaved, cost, cleave = 1, 0, 0, 0, True
    while count < MAX_FRAGMENTS:
        if cleave:
            last = count - 1
            cleaved += 1
            size, cuts = _cuts(members[last], starts, neighbours, via, costs, orders[last], found)
            for place in range(size):
                atom = orders[last, place]
                own = ELEMENT_KEYS[atoms[atom, ELEMENT]] + atoms[atom, HYDROGENS] * ELEMENT_KEYS[HYDROGEN]
                key_sums[place + 1] = key_sums[place] + own
                label_sums[place + 1] = label_sums[place] + _LABELS[atom]
            sizes[last], keys[last] = size, key_sums[size]
            for cut in range(cuts):
                low, high, gap_low, gap_high = found[cut, 0], found[cut, 1], found[cut, 2], found[cut, 3]
                total = cost + found[cut, 4]
                if total > _MAX_COST or queued + 2 > _MAX_QUEUED:
                    continue
                key = key_sums[high] - key_sums[low] - key_sums[gap_high] + key_sums[gap_low]
                label = label_sums[high] - label_sums[low] - label_sums[gap_high] + label_sums[gap_low]
                for inside in range(2):
                    queue[queued, _NEXT], queue[queued, _PARENT], queue[queued, _INSIDE] = -1, last, inside
                    for column in range(4):
                        queue[queued, _LOW + column] = found[cut, column]
                    queue[queued, _KEY] = key if inside else key_sums[size] - key
                    queue[queued, _LABEL] = label if inside else label_sums[size] - label
                    if heads[total] < 0:
                        heads[total] = queued
                    else:
                        queue[tails[total], _NEXT] = queued
                    tails[total] = queued
                    queued += 1

        cleave = False
        while cost <= _MAX_COST and heads[cost] < 0:
            cost += 1
        if cost > _MAX_COST:
            break
        piece = heads[cost]
        heads[cost] = queue[piece, _NEXT]
        parent, key = queue[piece, _PARENT], queue[piece, _KEY]
        formula = table_place(formulas, key)
        if formula_uses[formula] >= (_PER_FORMULA if parent else _PER_FORMULA_FIRST_CLEAVAGE):
            continue
        slot = table_place(seen, queue[piece, _LABEL])
        if seen[slot]:
            continue
        seen[slot], formulas[formula] = queue[piece, _LABEL], key
        formula_uses[formula] += 1
        for place in range(sizes[parent]):
            within = queue[piece, _LOW] <= place < queue[piece, _HIGH]
            within = within and not queue[piece, _GAP_LOW] <= place < queue[piece, _GAP_HIGH]
            members[count, orders[parent, place]] = within == queue[piece, _INSIDE]
        keys[count], paid[count] = key, cost
        count += 1
        cleave = cleaved < _MAX_CLEAVED and formula_uses[formula] <= _CLEAVED_PER_FORMULA
    return members[:count], keys[:count], paid[:count]


def fragment_masses(smiles: str) -> tuple[np.ndarray, np.ndarray]:
    """The mass of each fragment with its own hydrogens, and the cost of the bonds broken to make it."""
    atoms, bonds = Graphs.from_smiles([smiles]).molecule(0)
    _, keys, costs = enumerate_fragments(atoms, bonds, bond_costs(atoms, bonds, ring_sizes(len(atoms), bonds)))
    return keys * KEY_UNIT, costs
