"""Telling when precursors were rounded or fragments measured at low resolution."""

import numpy as np

from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.peaks import Peaks, owners

_FLOAT32_ERROR = 4e-5
_LIGHT_FRAGMENT_MZ = 300.0


def rounding_errors(precursor_mz: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each precursor: 0 for one with three decimals or more."""
    errors = np.zeros(len(precursor_mz))
    finer = np.unique(precursor_mz)
    # Some values end in zeros by chance (one in a hundred, then one in ten of those), so it takes a habit of the file.
    for decimals, telling_share in ((2, 0.05), (1, 0.3)):
        rounded = finer[_is_rounded(finer, decimals)]
        if len(rounded) >= max(telling_share * len(finer), min(len(finer), 3)):
            errors[_is_rounded(precursor_mz, decimals)] = 0.5 * 10.0**-decimals
        finer = rounded
    errors[_is_rounded(precursor_mz, 0)] = 0.5
    return errors


def is_low_resolution(peaks: Peaks) -> np.ndarray:
    """For each spectrum, judged by the m/z of its strong, light fragments: rounded, or where no organic ion lies."""
    peaks = clean_peaks(peaks, np.full(peaks.size, _LIGHT_FRAGMENT_MZ), min_intensity=0.05, top=10)
    mz = peaks.mz.astype(np.float64)
    rounded = _is_rounded(mz, 1)
    defect = mz - mz.round()
    # Alkyl ions have the largest mass defects, and ions of iodine the smallest.
    stray = ~rounded & ((defect > 0.025 + 0.00115 * mz) | (defect < -0.04 - 0.0008 * mz))
    # An ion trap's errors often stay among the possible masses, so only all spectra together can tell. Its peaks
    # still keep near whole masses, where an Orbitrap's noise lies anywhere.
    strays = np.count_nonzero(stray)
    if strays >= max(8, 0.12 * len(mz)) and np.count_nonzero(np.abs(defect[stray]) > 0.4) < 0.25 * strays:
        return np.ones(peaks.size, bool)
    counts = np.bincount(owners(peaks.offsets), rounded, peaks.size)
    habit = np.count_nonzero(rounded) >= max(8, 0.9 * len(mz))
    return (habit | (counts >= 2)) & (counts == np.diff(peaks.offsets))


def _is_rounded(mz: np.ndarray, decimals: int) -> np.ndarray:
    return np.abs(mz - mz.round(decimals)) < _FLOAT32_ERROR
