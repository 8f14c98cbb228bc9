"""How likely measured peaks are under a predicted spectrum.

A predicted spectrum is read as a distribution over m/z: a bell at each peak, on a floor that stands for noise and for
peaks too faint to be stored. A noise peak meets the floor under every candidate, and so favours none.
"""

import math
from typing import NamedTuple

import numpy as np

from atlas.jit import kernel
from atlas.spectra.cleaning import PRECURSOR_MARGIN_DA
from atlas.spectra.peaks import Peaks
from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance

FLOOR = 1.5e-3  # as a share of a predicted spectrum

_SIGMAS_PER_TOLERANCE = 2.0
_REACH_SIGMAS = 3.0
_CLAIMING_CLOSENESS = 0.1  # in the overlap, a predicted peak serves only the first measured one this close


class Fit(NamedTuple):
    """Intensities count by their square roots."""

    score: np.ndarray  # the log-likelihood over that of the floor alone, in nats per unit of measured intensity
    explained: np.ndarray  # the share of the measured intensity that was predicted
    overlap: np.ndarray  # the Bhattacharyya coefficient of the two spectra, which also misses unmeasured peaks


def match_likelihood(
    measured: Peaks,
    predicted: Peaks,
    precursor_mz: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    *,
    tolerance: Tolerance = HIGH_RESOLUTION,
) -> Fit:
    """The fit of measured spectrum `i` to each of the predicted `rows[row_offsets[i]:row_offsets[i + 1]]`.

    Measured spectra are cleaned and linear. Predicted ones are as stored, and their `precursor_mz` is left out.
    """
    sigmas = np.maximum(tolerance.da, tolerance.ppm * 1e-6 * measured.mz, dtype=np.float64) / _SIGMAS_PER_TOLERANCE
    fit = np.zeros((len(Fit._fields), len(rows)), np.float32)
    ceilings = precursor_mz.astype(np.float64) - PRECURSOR_MARGIN_DA
    _fit(
        measured.mz, np.sqrt(measured.intensity), measured.offsets, sigmas, *predicted, ceilings, rows, row_offsets, fit
    )
    return Fit(*fit)


@kernel
def _fit(
    mz: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    sigmas: np.ndarray,
    predicted_mz: np.ndarray,
    heights: np.ndarray,
    predicted_offsets: np.ndarray,
    ceilings: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    fit: np.ndarray,
) -> None:
    for query in range(len(offsets) - 1):
        total_weight = 0.0
        for peak in range(offsets[query], offsets[query + 1]):
            total_weight += weights[peak]
        for pair in range(row_offsets[query], row_offsets[query + 1]):
            low = stop = predicted_offsets[rows[pair]]
            total_height = 0.0
            while stop < predicted_offsets[rows[pair] + 1] and predicted_mz[stop] < ceilings[rows[pair]]:
                total_height += heights[stop]
                stop += 1
            unmatched = low
            for peak in range(offsets[query], offsets[query + 1]):
                reach = _REACH_SIGMAS * sigmas[peak]
                while low < stop and predicted_mz[low] < mz[peak] - reach:
                    low += 1
                near, density, unclaimed, closest = low, 0.0, 0.0, 0.0
                while near < stop and predicted_mz[near] < mz[peak] + reach:
                    error = (predicted_mz[near] - mz[peak]) / sigmas[peak]
                    closeness = math.exp(-0.5 * error * error)
                    density += closeness * heights[near] / total_height
                    closest = closeness if closeness > closest else closest
                    if near >= unmatched and closeness > _CLAIMING_CLOSENESS:
                        unclaimed += closeness * heights[near] / total_height
                        unmatched = near + 1
                    near += 1
                if density > 0:
                    fit[0, pair] += weights[peak] / total_weight * math.log1p(density / FLOOR)
                    fit[1, pair] += weights[peak] / total_weight * closest
                    fit[2, pair] += math.sqrt(weights[peak] / total_weight * unclaimed)
