"""Several spectra of one ion, at whatever energies, as one."""

import numpy as np

from atlas.spectra.cleaning import MERGING_TOLERANCE, clean_peaks
from atlas.spectra.peaks import Peaks, owners
from atlas.spectra.tolerance import Tolerance


def merge_spectra(
    peaks: Peaks, group_offsets: np.ndarray, *, tolerance: Tolerance = MERGING_TOLERANCE, top: int = 100
) -> Peaks:
    """One spectrum, with base peak 1, from each run `group_offsets[i]:group_offsets[i + 1]` of spectra.

    Every spectrum gives the same total intensity, so that a strong scan does not hide a weak one. Peaks need not
    be in m/z order.
    """
    spectra = owners(peaks.offsets)
    shares = peaks.intensity / np.bincount(spectra, peaks.intensity)[spectra].astype(np.float32)
    offsets = peaks.offsets[group_offsets]
    # Positive floats sort as their bits do, so one integer key orders by group, then by m/z.
    order = np.argsort(owners(offsets) << 32 | peaks.mz.view(np.uint32), kind="stable")
    pooled = Peaks(peaks.mz[order], shares[order], offsets)
    return clean_peaks(pooled, tolerance=tolerance, isotope_tolerance_da=0, min_intensity=0, top=top)


def square_roots(peaks: Peaks) -> Peaks:
    """Linear intensities as an atlas stores them."""
    return peaks._replace(intensity=np.sqrt(peaks.intensity))
