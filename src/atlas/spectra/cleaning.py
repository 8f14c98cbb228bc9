"""From a peak list as measured to the fragments worth comparing."""

import numpy as np

from atlas.chem.elements import CARBON_13_SHIFT
from atlas.jit import kernel
from atlas.spectra.peaks import Peaks
from atlas.spectra.tolerance import Tolerance

PRECURSOR_MARGIN_DA = 1.6  # the isolation window lets other ions through, but a loss of H2 is a fragment
MERGING_TOLERANCE = Tolerance(da=0.005, ppm=10.0)


def clean_peaks(
    peaks: Peaks,
    precursor_mz: np.ndarray | None = None,
    *,
    precursor_margin_da: float = PRECURSOR_MARGIN_DA,
    tolerance: Tolerance = MERGING_TOLERANCE,
    isotope_tolerance_da: float = 0.002,
    min_intensity: float = 0.002,
    top: int = 100,
) -> Peaks:
    """Clean each spectrum, and scale its base peak to 1.

    In this order: drop what lies above `precursor_mz - precursor_margin_da` (a negative margin keeps the precursor,
    and without precursors nothing is dropped); add up peaks within `tolerance` at their weighted mean m/z; drop
    13C partners of stronger peaks (an `isotope_tolerance_da` of 0 keeps them); drop peaks under `min_intensity` of
    the base peak that is left; keep the `top` strongest.
    """
    ceilings = np.full(peaks.size, np.inf) if precursor_mz is None else precursor_mz - np.float64(precursor_margin_da)
    mz, intensity, offsets = peaks.mz.copy(), peaks.intensity.copy(), peaks.offsets.copy()
    _merge_neighbours(mz, intensity, offsets, ceilings, float(tolerance.da), tolerance.ppm * 1e-6)
    _keep_strongest(
        mz, intensity, offsets, float(isotope_tolerance_da), float(min_intensity), np.empty(top, np.float32)
    )
    return Peaks(mz[: offsets[-1]], intensity[: offsets[-1]], offsets)


@kernel
def _merge_neighbours(
    mz: np.ndarray, intensity: np.ndarray, offsets: np.ndarray, ceilings: np.ndarray, absolute: float, relative: float
) -> None:
    """In place: peaks move to the front, and the offsets follow."""
    written = 0
    start = offsets[0]
    for spectrum in range(len(ceilings)):
        stop = offsets[spectrum + 1]
        first = written
        for peak in range(start, stop):
            position, height = mz[peak], intensity[peak]
            if not (0 < position <= ceilings[spectrum] and 0 < height < np.inf):
                continue
            gap = position - mz[written - 1]
            if written > first and (gap <= absolute or gap <= relative * position):
                intensity[written - 1] += height
                mz[written - 1] += gap * (height / intensity[written - 1])
            else:
                mz[written] = position
                intensity[written] = height
                written += 1
        offsets[spectrum + 1] = written
        start = stop


@kernel
def _keep_strongest(
    mz: np.ndarray,
    intensity: np.ndarray,
    offsets: np.ndarray,
    isotope_tolerance: float,
    min_intensity: float,
    strongest: np.ndarray,
) -> None:
    """In place, as above. `strongest` is room for the heights to keep, in descending order."""
    top = len(strongest)
    written = 0
    start = offsets[0]
    for spectrum in range(len(offsets) - 1):
        stop = offsets[spectrum + 1]
        held = 0
        # Downwards, so that the second partner of a peak still sees the first.
        parent = stop - 1
        for peak in range(stop - 1, start - 1, -1):
            height = intensity[peak]
            parent_mz = mz[peak] - CARBON_13_SHIFT
            while parent > start and mz[parent] > parent_mz + isotope_tolerance:
                parent -= 1
            if abs(mz[parent] - parent_mz) < isotope_tolerance and intensity[parent] > height:
                intensity[peak] = 0
            elif held < top or height > strongest[top - 1]:
                if held < top:
                    held += 1
                place = held - 1
                while place > 0 and strongest[place - 1] < height:
                    strongest[place] = strongest[place - 1]
                    place -= 1
                strongest[place] = height
        if held:
            weakest = strongest[held - 1]
            ties_left = 0
            for place in range(held):
                ties_left += strongest[place] == weakest
            for peak in range(start, stop):
                height = intensity[peak]
                ties_left -= height == weakest
                if height >= min_intensity * strongest[0] and (
                    height > weakest or (height == weakest and ties_left >= 0)
                ):
                    mz[written] = mz[peak]
                    intensity[written] = height / strongest[0]
                    written += 1
        offsets[spectrum + 1] = written
        start = stop
