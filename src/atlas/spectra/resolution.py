"""Telling when precursors were rounded or fragments measured at low resolution."""

import numpy as np

from atlas.spectra.peaks import Peaks, owners

_FLOAT32_ERROR = 4e-5


def rounding_errors(precursor_mz: np.ndarray) -> np.ndarray:
    """How far rounding may have moved each precursor: 0 for one with three decimals or more."""
    errors = np.zeros(len(precursor_mz))
    finer = np.unique(precursor_mz)
    # Some values end in zeros by chance (one in a hundred, then one in ten of those), so it takes a habit of the file.
    for decimals, telling_share in ((2, 0.05), (1, 0.25), (0, 0.25)):
        rounded = finer[_is_rounded(finer, decimals)]
        if len(rounded) > telling_share * len(finer):
            errors[_is_rounded(precursor_mz, decimals)] = 0.5 * 10.0**-decimals
        finer = rounded
    return errors


def is_low_resolution(peaks: Peaks) -> np.ndarray:
    """For each spectrum, whether a third of its light fragments have rounded m/z or m/z that no organic ion has."""
    spectra = owners(peaks.offsets)
    mz = peaks.mz.astype(np.float64)
    nominal = np.round(mz)
    # Alkyl ions have the largest mass defects; ions of halogens, phosphorus and sulfur have the smallest.
    impossible = (mz - nominal > 0.025 + 0.00115 * nominal) | (mz - nominal < -0.04 - 0.0008 * nominal)
    weights = np.sqrt(peaks.intensity) * (mz < 300)
    odd = impossible | _is_rounded(mz, 1)
    enough = np.bincount(spectra[odd], minlength=peaks.size) >= 3
    return enough & (3 * np.bincount(spectra, weights * odd, peaks.size) > np.bincount(spectra, weights, peaks.size))


def _is_rounded(mz: np.ndarray, decimals: int) -> np.ndarray:
    return np.abs(mz - mz.round(decimals)) < _FLOAT32_ERROR
