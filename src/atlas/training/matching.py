"""Which of a molecule's possible ions a measured peak may be."""

import numpy as np

from atlas.spectra.peaks import gather_ranges, owners

# The spread of mass errors in public libraries, QTOF and Orbitrap together.
_SIGMA_DA, _SIGMA_RELATIVE = 0.003, 8e-6
_REACH_SIGMAS = 3.0


def match_peaks(
    mz: np.ndarray, ion_masses: np.ndarray, series: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each match's peak, series, ion, and closeness from 0 to 1. `series` is added to the ascending masses."""
    sigmas = np.hypot(_SIGMA_DA, _SIGMA_RELATIVE * mz)
    masses = (mz.reshape(-1, 1) - series).ravel()
    reach = np.repeat(_REACH_SIGMAS * sigmas, len(series))
    ions, offsets = gather_ranges(*np.searchsorted(ion_masses, [masses - reach, masses + reach]))
    place = owners(offsets)
    peaks, in_series = np.divmod(place, len(series))
    closeness = np.exp(-0.5 * ((ion_masses[ions] - masses[place]) / sigmas[peaks]) ** 2)
    return peaks, in_series, ions, closeness.astype(np.float32)
