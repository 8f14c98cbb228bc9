"""Seeded spectra for the tests of cleaning, similarity and search."""

import numpy as np

from atlas.spectra.peaks import Peaks, offsets_from_counts


def as_peaks(spectra):
    """From lists of (m/z, intensity)."""
    flat = np.array([peak for spectrum in spectra for peak in spectrum], np.float32).reshape(-1, 2)
    return Peaks(flat[:, 0].copy(), flat[:, 1].copy(), offsets_from_counts(np.array([len(s) for s in spectra])))


def as_arrays(peaks):
    return np.split(np.column_stack([peaks.mz, peaks.intensity]), peaks.offsets[1:-1])


def related_spectra(count, *, seed, vocabulary=400, spacing=0.25, jitter=0.002, most=50):
    """Spectra that share common fragments and losses, and their precursors. Peaks lie about `spacing` apart or more."""
    random = np.random.default_rng(seed)
    steps = np.random.default_rng(0).choice(np.arange(200, 1100), vocabulary, replace=False)
    popularity = 1 / (5 + np.arange(vocabulary))
    precursors = random.integers(1400, 2400, count)
    spectra = []
    for precursor in precursors:
        chosen = random.choice(steps, random.integers(1, most), replace=False, p=popularity / popularity.sum())
        grid = np.unique(np.where(random.random(len(chosen)) < 0.3, precursor - chosen, chosen))
        mz = grid * spacing + random.uniform(-jitter, jitter, len(grid))
        heights = random.lognormal(0, 1.5, len(grid))
        spectra.append(np.column_stack([mz, heights / heights.max()]))
    return as_peaks(spectra), precursors * spacing
