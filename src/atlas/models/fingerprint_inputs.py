"""A spectrum as the fingerprint network sees it: how strongly it touches each of a vocabulary of mass bins."""

from typing import NamedTuple

import numpy as np

from atlas.chem.elements import PROTON_MASS
from atlas.chem.formulas import formula_mass, parse_formula
from atlas.jit import kernel
from atlas.spectra.peaks import Peaks

FRAGMENT, NEUTRAL_FRAGMENT, LOSS, DIFFERENCE, PRECURSOR = range(5)
TOP_PEAKS = 64
BINS_PER_SIDE = 65536
_LEAST_FOR_DIFFERENCE = 0.01  # of the base peak


class Family(NamedTuple):
    """One way to turn peaks into bins. Stored models depend on this table: only append to it."""

    quantity: int
    width_da: float
    by_polarity: bool
    quota: int  # how many of its bins, the most frequent, a vocabulary keeps
    period: str = ""  # masses that differ by this group share a bin, so homologues teach each other


FAMILIES = (
    Family(FRAGMENT, 0.01, True, 2400),
    Family(LOSS, 0.01, True, 1000),
    Family(DIFFERENCE, 0.01, False, 700),
    Family(NEUTRAL_FRAGMENT, 0.01, False, 700),
    Family(FRAGMENT, 0.008, True, 700, "CH2"),
    Family(FRAGMENT, 0.004, True, 800, "O"),
    Family(FRAGMENT, 0.004, True, 800, "H2O"),
    Family(FRAGMENT, 0.004, True, 600, "C"),
    Family(LOSS, 0.008, False, 300, "CH2"),
    Family(FRAGMENT, 14.0, True, 120),
    Family(PRECURSOR, 25.0, True, 100),
)
BIN_COUNT = 2 * len(FAMILIES) * BINS_PER_SIDE
_TABLE = np.array(
    [
        (family.quantity, family.width_da, family.by_polarity, formula_mass(parse_formula(family.period or "H")))
        for family in FAMILIES
    ]
)
_TABLE[[not family.period for family in FAMILIES], 3] = np.inf


class Spectra(NamedTuple):
    """Cleaned and merged: fragments only, linear, with base peak 1."""

    peaks: Peaks
    bare_ion_mz: np.ndarray  # of [M+H]+, [M-H]- or [M+Na]+, from which losses count whatever the adduct was
    polarity: np.ndarray


def choose_vocabulary(spectra: Spectra) -> np.ndarray:
    """The bins that these spectra touch most."""
    totals = np.zeros((1, BIN_COUNT), np.float32)
    _add(spectra, np.arange(BIN_COUNT, dtype=np.int32), np.zeros(spectra.peaks.size, np.int64), totals)
    chosen = []
    for number, (family, counts) in enumerate(zip(FAMILIES, totals.reshape(len(FAMILIES), -1), strict=True)):
        frequent = np.argsort(-counts, kind="stable")[: family.quota]
        chosen.append(number * len(counts) + frequent[counts[frequent] > 0])
    return np.sort(np.concatenate(chosen)).astype(np.int32)


class Encoder:
    def __init__(self, vocabulary: np.ndarray) -> None:
        self.size = len(vocabulary)
        self._columns = np.full(BIN_COUNT, -1, np.int32)
        self._columns[vocabulary] = np.arange(self.size)

    def __call__(self, spectra: Spectra) -> np.ndarray:
        """A row for each spectrum, of about the same length however many peaks it has."""
        squares = np.zeros((spectra.peaks.size, self.size), np.float32)
        _add(spectra, self._columns, np.arange(spectra.peaks.size), squares)
        squares /= squares.sum(axis=1, keepdims=True) / 16 + np.float32(0.1)
        return np.sqrt(squares, out=squares)


def _add(spectra: Spectra, columns: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    bare_ion_mz, polarity = spectra.bare_ion_mz.astype(np.float64), spectra.polarity.astype(np.int64)
    _add_squares(*spectra.peaks, bare_ion_mz, polarity, _TABLE, columns, rows, out)


@kernel
def _add_squares(
    mz: np.ndarray,
    intensity: np.ndarray,
    offsets: np.ndarray,
    bare_ion_mz: np.ndarray,
    polarity: np.ndarray,
    families: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """A mass is shared between the two nearest bins, and weighs the fourth root of its peak's intensity."""
    for spectrum in range(len(rows)):
        start, stop = offsets[spectrum], offsets[spectrum + 1]
        for family in range(len(families)):
            quantity, width, period = int(families[family, 0]), families[family, 1], families[family, 3]
            first_bin = (2 * family + (families[family, 2] > 0 and polarity[spectrum] < 0)) * BINS_PER_SIDE
            for peak in range(start, min(start + 1, stop) if quantity == PRECURSOR else stop):
                for partner in range(start if quantity == DIFFERENCE else peak - 1, peak):
                    mass, square = np.float64(mz[peak]), np.float64(intensity[peak]) ** 0.5
                    if quantity == NEUTRAL_FRAGMENT:
                        mass -= polarity[spectrum] * PROTON_MASS
                    elif quantity == LOSS:
                        mass = bare_ion_mz[spectrum] - mass
                    elif quantity == PRECURSOR:
                        mass, square = bare_ion_mz[spectrum], np.float64(1)
                    elif quantity == DIFFERENCE:
                        if intensity[peak] < _LEAST_FOR_DIFFERENCE or intensity[partner] < _LEAST_FOR_DIFFERENCE:
                            continue
                        mass -= mz[partner]
                        square *= np.float64(intensity[partner]) ** 0.5
                    place = (mass % period if mass > period else mass) / width
                    if not 0 <= place < BINS_PER_SIDE - 1:
                        continue
                    for side in range(2):
                        column = columns[first_bin + int(place) + side]
                        if column >= 0:
                            out[rows[spectrum], column] += square * (1 - abs(int(place) + side - place))
