"""Users' peak lists, checked and put in order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats import limits
from atlas.formats.columns import as_numbers, as_text, is_list, note_problem
from atlas.spectra.peaks import offsets_from_counts, owners

_LARGEST = 1e30  # sums of these still fit in a float32
_SAME_ION_DA = 2e-4  # how far apart float32 arithmetic puts two fragments of one formula


def number_lists(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The values and offsets of lists, or of text such as `1.5,2.5` and `[1.5 2.5]`."""
    if not is_list(column):
        text = as_text(pc.utf8_trim(column.cast(pa.string()), "[](),; "))
        # Beside a semicolon or a bar, a comma is a decimal comma.
        separator = next((mark for mark in ";|," if pc.any(pc.match_substring(text, mark)).as_py()), None)
        column = pc.split_pattern(text, separator) if separator else pc.ascii_split_whitespace(text)
    return as_numbers(column.flatten()), offsets_from_counts(column.value_lengths().fill_null(0).to_numpy())


def to_lists(values: np.ndarray, counts: np.ndarray, *, null_if_empty: bool = False) -> pa.ListArray:
    mask = pa.array(counts == 0) if null_if_empty else None
    return pa.ListArray.from_arrays(pa.array(offsets_from_counts(counts), pa.int32()), values, mask=mask)


def check_peaks(
    mz_lists: pa.Array, intensity_lists: pa.Array, square_rooted: np.ndarray, problems: pa.Array
) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Linear peaks in ascending order, without the empty ones. A faulty list becomes an empty one with a problem."""
    (mzs, offsets), (heights, height_offsets) = number_lists(mz_lists), number_lists(intensity_lists)
    counts, height_counts = np.diff(offsets), np.diff(height_offsets)
    unequal, excessive = counts != height_counts, counts > limits.PEAKS_PER_SPECTRUM
    problems = note_problem(problems, excessive, f"more than the limit of {limits.PEAKS_PER_SPECTRUM:,} peaks")
    problems = note_problem(problems, unequal, "the lists of m/z and intensities differ in length")
    if not (usable := ~(unequal | excessive)).all():
        mzs, heights = mzs[np.repeat(usable, counts)], heights[np.repeat(usable, height_counts)]
        counts = counts * usable

    spectra = owners(offsets_from_counts(counts))
    readable = (np.abs(heights) < _LARGEST) & (mzs >= 0) & (mzs < _LARGEST)
    if not (kept := readable & (heights > 1 / _LARGEST) & (mzs > 0)).all():
        faulty = np.bincount(spectra[~readable], minlength=len(counts)) > 0
        problems = note_problem(problems, faulty, "a peak's m/z or intensity is missing or not a usable number")
        kept &= ~faulty[spectra]
        mzs, heights, spectra = mzs[kept], heights[kept], spectra[kept]
    if ((mzs[1:] < mzs[:-1]) & (spectra[1:] == spectra[:-1])).any():
        order = np.lexsort((mzs, spectra))
        mzs, heights = mzs[order], heights[order]
    if square_rooted.any() and len(mzs):
        # A fragment model gives one ion a share from each fragment, and it is their sum that is a square root.
        repeats = (np.diff(mzs) < _SAME_ION_DA) & (np.diff(spectra) == 0) & square_rooted[spectra[1:]]
        firsts = np.flatnonzero(np.append(True, ~repeats))
        mzs, heights, spectra = mzs[firsts], np.add.reduceat(heights, firsts), spectra[firsts]
        heights = np.where(square_rooted[spectra], np.clip(heights**2, 1 / _LARGEST, _LARGEST), heights)
    counts = np.diff(np.searchsorted(spectra, np.arange(len(counts) + 1)))
    problems = note_problem(problems, counts == 0, "no peaks")
    return to_lists(mzs, counts), to_lists(heights.astype(np.float32), counts), problems
