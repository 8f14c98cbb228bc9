"""The ion formulas that a molecule's spectrum may hold, and how they are described to the network."""

from typing import NamedTuple

import numpy as np

from atlas.chem.elements import ELEMENTS
from atlas.jit import kernel
from atlas.structures.fragments import ELEMENT_KEYS, HYDROGEN, KEY_UNIT, table_place

HYDROGEN_SHIFTS = np.arange(-5, 4)
# An ion may also come from a heavier one, by losing one of these.
_SMALL_LOSSES = (
    {"H": 2, "O": 1}, {"C": 1, "O": 1}, {"C": 1, "O": 2}, {"N": 1, "H": 3}, {"C": 1, "H": 3}, {"C": 2, "H": 4},
)  # fmt: skip
SMALL_LOSS_KEYS = np.array([[loss.get(symbol, 0) for symbol in ELEMENTS] for loss in _SMALL_LOSSES]) @ ELEMENT_KEYS
FORMULA_FEATURES = 20  # for one formula; an ion has those of its loss too

_CARBON, _NITROGEN, _OXYGEN, _PHOSPHORUS, _SULFUR, _FLUORINE = map(ELEMENTS.index, ("C", "N", "O", "P", "S", "F"))
_VALENCES = {"C": 4, "Si": 4, "N": 3, "P": 3, "B": 3, "As": 3, "O": 2, "S": 2, "Se": 2}
_EXTRA_VALENCE = np.array([_VALENCES.get(symbol, 1) - 2 for symbol in ELEMENTS])
_SIGNED_LOG = np.sign(np.arange(-512, 1536)) * np.log1p(np.abs(np.arange(-512, 1536))) / 2
_TABLE_SIZE = 16384


class Vocabulary(NamedTuple):
    """Ion and loss formulas that training met often, as rows of element counts, commonest first.

    Each has its own embedding. The first `proposed` of each kind are offered to every molecule that can hold them,
    fragment or not: that is where rearrangements and water adducts come from.
    """

    ions: np.ndarray
    losses: np.ndarray
    ion_table: np.ndarray
    loss_table: np.ndarray
    proposed: int

    @classmethod
    def of(cls, ions: np.ndarray, losses: np.ndarray, proposed: int) -> "Vocabulary":
        ions, losses = ions.astype(np.int64), losses.astype(np.int64)
        return cls(ions, losses, _numbered(ions @ ELEMENT_KEYS), _numbered(losses @ ELEMENT_KEYS), proposed)

    @classmethod
    def empty(cls) -> "Vocabulary":
        nothing = np.zeros((0, len(ELEMENTS)))
        return cls.of(nothing, nothing, 0)


@kernel
def _numbered(keys: np.ndarray) -> np.ndarray:
    """A hash table: keys in row 0 and their numbers, from 1, in row 1."""
    table = np.zeros((2, _TABLE_SIZE), np.int64)
    for number in range(len(keys)):
        if keys[number]:
            place = table_place(table[0], keys[number])
            table[0, place], table[1, place] = keys[number], number + 1
    return table


@kernel
def describe(counts: np.ndarray, total: np.ndarray, out: np.ndarray) -> None:
    """Write the features of each row of `counts`, and of what it leaves of `total`, into that row of `out`."""
    formula = np.empty(len(total), np.int64)
    for row in range(len(counts)):
        for side in range(2):
            unsaturation, key = 2, 0
            for element in range(len(total)):
                formula[element] = total[element] - counts[row, element] if side else counts[row, element]
                unsaturation += _EXTRA_VALENCE[element] * formula[element]
                key += ELEMENT_KEYS[element] * formula[element]
            at = side * FORMULA_FEATURES
            for element in range(len(total)):
                if formula[element]:  # iodine and the elements after it share a column
                    out[row, at + min(element, 9)] += _SIGNED_LOG[formula[element] + 512]
            carbons = max(formula[_CARBON], 1)
            out[row, at + 10] = _SIGNED_LOG[unsaturation + 512]
            out[row, at + 11] = unsaturation & 1
            out[row, at + 12] = min(max(unsaturation, -2), 4) / 2
            out[row, at + 13] = min(formula[HYDROGEN] / carbons, 4) - 1.3
            out[row, at + 14] = min(formula[_OXYGEN] / carbons, 2)
            out[row, at + 15] = formula[_CARBON] == 0
            out[row, at + 16] = formula[_NITROGEN] == 0
            out[row, at + 17] = formula[_OXYGEN] == 0
            out[row, at + 18] = formula[_OXYGEN] < 0
            out[row, at + 19] = min(key * KEY_UNIT / 300, 4)


@kernel
def _possible(counts: np.ndarray, total: np.ndarray) -> bool:
    """Whether an ion has these atoms to draw on, a water from the cell included, and not too many hydrogens."""
    water = counts[_OXYGEN] > total[_OXYGEN]
    unsaturation, heavy = 2, 0
    for element in range(len(total)):
        spare = 1 + 2 * water if element == HYDROGEN else element == _OXYGEN
        if not 0 <= counts[element] <= total[element] + spare:
            return False
        unsaturation += _EXTRA_VALENCE[element] * counts[element]
        heavy += counts[element] if element != HYDROGEN else 0
    return heavy > 0 and unsaturation >= -3 - 2 * min(counts[_FLUORINE], counts[_PHOSPHORUS] + counts[_SULFUR])


@kernel
def list_ions(
    fragments: np.ndarray, total: np.ndarray, common_ions: np.ndarray, common_losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Distinct ions by mass: counts, keys, the ion of each (shift, fragment), and each ion's parents; -1 for none."""
    shifted = len(HYDROGEN_SHIFTS) * len(fragments)
    most = shifted + len(common_ions) + len(common_losses)
    counts = np.empty((most + 1, len(total)), np.int64)
    keys = np.empty(most, np.int64)
    ion_of = np.full(most, -1, np.int64)
    table, numbers = np.zeros((2, _TABLE_SIZE), np.int64)
    size = 0
    for source in range(most):
        key = 0
        fragment, common = source % len(fragments), source - shifted
        for element in range(len(total)):
            if common < 0:
                counts[size, element] = fragments[fragment, element]
            elif common < len(common_ions):
                counts[size, element] = common_ions[common, element]
            else:
                counts[size, element] = total[element] - common_losses[common - len(common_ions), element]
        if common < 0:
            counts[size, HYDROGEN] += HYDROGEN_SHIFTS[source // len(fragments)]
        for element in range(len(total)):
            key += ELEMENT_KEYS[element] * counts[size, element]
        place = table_place(table, key)
        if table[place] == 0:
            if not _possible(counts[size], total):
                continue
            table[place], numbers[place], keys[size] = key, size, key
            size += 1
        ion_of[source] = numbers[place]

    order = np.argsort(keys[:size])
    rank = np.full(size + 1, -1, np.int64)
    rank[order] = np.arange(size)
    parents = np.full((len(SMALL_LOSS_KEYS), size), -1, np.int64)
    for loss in range(len(SMALL_LOSS_KEYS)):
        for ion in range(size):
            place = table_place(table, keys[order[ion]] + SMALL_LOSS_KEYS[loss])
            if table[place]:
                parents[loss, ion] = rank[numbers[place]]
    return counts[order], keys[order], rank[ion_of[:shifted]].reshape(len(HYDROGEN_SHIFTS), -1), parents


@kernel
def look_up(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's number in a vocabulary's table, or 0."""
    numbers = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        numbers[row] = table[1, table_place(table[0], keys[row])]
    return numbers
