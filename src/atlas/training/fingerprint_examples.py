"""What the fingerprint network learns from: library spectra made to look like queries, and isomers to beat."""

import numpy as np

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.models.fingerprint_inputs import TOP_PEAKS, Spectra
from atlas.spectra.merging import merge_spectra
from atlas.spectra.peaks import Peaks, offsets_from_counts, owners
from atlas.training.isomers import Isomers
from atlas.training.library import Library

_MOST_MERGED = 4
_DECOYS = 12
_PEAK_LOSS = 0.35  # about the chance that a weak peak goes missing
_NOISY_SHARE, _MOST_NOISE_PEAKS = 0.25, 60
_SHIFTS = np.array([parse_adduct(ion_type).shift for ion_type in DEFAULT_ION_TYPES])
_POLARITIES = np.array([parse_adduct(ion_type).polarity for ion_type in DEFAULT_ION_TYPES])


def draw_spectra(library: Library, views: np.ndarray, rng: np.random.Generator, *, distort: bool = False) -> Spectra:
    """For each view, a few of its spectra merged; if asked, with peaks lost, moved, rescaled and added."""
    starts, stops = library.view_offsets[views], library.view_offsets[views + 1]
    offsets = offsets_from_counts(np.minimum(rng.integers(1, _MOST_MERGED + 1, len(views)), stops - starts))
    rows = rng.integers(starts[owners(offsets)], stops[owners(offsets)])
    peaks = merge_spectra(library.peaks.take(rows), offsets, top=TOP_PEAKS)
    kinds = library.view_ion_types[views]
    bare_ion_mz = library.masses[library.view_molecules[views]] + _SHIFTS[kinds]
    return Spectra(_distort(peaks, bare_ion_mz, rng) if distort else peaks, bare_ion_mz, _POLARITIES[kinds])


def draw_decoys(isomers: Isomers, answers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A row of isomers for each answer, padded with -1.

    They come from the answer's side of the first structure file, or the network would learn which file it is in.
    """
    decoys = np.full((len(answers), _DECOYS), -1)
    for row, answer in zip(decoys, answers, strict=True):
        others = isomers.of(answer)
        others = rng.permutation(others[isomers.in_first_file[others] == isomers.in_first_file[answer]])
        row[: len(others)] = others[:_DECOYS]
    return decoys


def _distort(peaks: Peaks, bare_ion_mz: np.ndarray, rng: np.random.Generator) -> Peaks:
    count = len(peaks.mz)
    kept = (rng.random(count) > _PEAK_LOSS * (1.2 - np.sqrt(peaks.intensity))) | (peaks.intensity == 1)
    noise_counts = rng.integers(_MOST_NOISE_PEAKS, size=peaks.size) * (rng.random(peaks.size) < _NOISY_SHARE)
    noisy = np.repeat(np.arange(peaks.size), noise_counts)
    spectra = np.append(owners(peaks.offsets)[kept], noisy)
    mz = np.append((peaks.mz + rng.normal(0, 0.001, count))[kept], rng.uniform(0.1, 1, len(noisy)) * bare_ion_mz[noisy])
    intensity = np.append((peaks.intensity * rng.lognormal(0, 0.5, count))[kept], rng.lognormal(-5.3, 0.7, len(noisy)))
    order = np.argsort(spectra, kind="stable")
    offsets = offsets_from_counts(np.bincount(spectra, minlength=peaks.size))
    unsorted = Peaks(mz[order].astype(np.float32), intensity[order].astype(np.float32), offsets)
    return merge_spectra(unsorted, np.arange(peaks.size + 1), top=TOP_PEAKS)
