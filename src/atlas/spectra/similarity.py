"""Entropy similarity (Li et al. 2021), with peaks matched directly, by neutral loss, or both."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from atlas.jit import kernel
from atlas.spectra.cleaning import PRECURSOR_MARGIN_DA
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance

Mode = Literal["open", "neutral_loss", "hybrid"]
# The passes of a mode, as a range: pass 0 matches equal m/z, and pass 1 equal distances from the precursors.
PASSES: dict[str, tuple[int, int]] = {"open": (0, 1), "neutral_loss": (1, 2), "hybrid": (0, 2)}

_CELLS = 1 << 13
_CELLS_PER_DA = 16


class Weighted(NamedTuple):
    """Spectra ready to compare: fragments only, with weights that add up to 1."""

    peaks: Peaks
    precursor_mz: np.ndarray  # float64

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return *self.peaks, self.precursor_mz

    def take(self, rows: np.ndarray) -> "Weighted":
        return Weighted(self.peaks.take(rows), self.precursor_mz[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["Weighted"]) -> "Weighted":
        columns = [(mz, weights, np.diff(offsets), precursors) for (mz, weights, offsets), precursors in parts]
        mz, weights, counts, precursors = map(np.concatenate, zip(*columns, strict=True))
        return cls(Peaks(mz, weights, offsets_from_counts(counts)), precursors)


def weigh(peaks: Peaks, precursor_mz: np.ndarray, *, square_rooted: bool = False) -> Weighted:
    """Drop the precursor region and apply the entropy weights. Stored spectra are `square_rooted`."""
    precursor_mz = precursor_mz.astype(np.float64)
    mz, weights, offsets = peaks.mz.copy(), peaks.intensity.copy(), peaks.offsets.copy()
    _weigh(mz, np.square(weights, out=weights) if square_rooted else weights, offsets, precursor_mz)
    return Weighted(Peaks(mz[: offsets[-1]], weights[: offsets[-1]], offsets), precursor_mz)


def entropy_similarity(
    queries: Weighted,
    references: Weighted,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    *,
    tolerance: Tolerance = HIGH_RESOLUTION,
    mode: Mode = "open",
) -> np.ndarray:
    """Scores, from 0 to 1, of query `i` against the references `rows[row_offsets[i]:row_offsets[i + 1]]`.

    A peak is used once at most. In hybrid mode, direct matches go first.
    """
    scores = np.empty(len(rows), np.float32)
    score_pairs(
        queries.arrays, references.arrays, rows, row_offsets, matching_of(tolerance, mode), work_space(queries), scores
    )
    return scores


def shared_entropy(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """What two matched peaks of these weights add to the similarity, for making tables."""
    both = ours + theirs
    return (ours * np.log2(both / ours) + theirs * np.log2(both / theirs)) / 2


def matching_of(tolerance: Tolerance, mode: Mode) -> tuple[float, float, int, int]:
    return float(tolerance.da), tolerance.ppm * 1e-6, *PASSES[mode]


def work_space(queries: Weighted) -> tuple[np.ndarray, np.ndarray]:
    """For `score_pairs`, which can use it again for the same or later queries."""
    return np.full(_CELLS, -1, np.int32), np.empty(len(queries.peaks.mz), np.int64)


@kernel
def _weigh(mz: np.ndarray, weights: np.ndarray, offsets: np.ndarray, precursor_mz: np.ndarray) -> None:
    """In place: peaks move to the front, and the offsets follow."""
    written = 0
    start = offsets[0]
    for spectrum in range(len(precursor_mz)):
        stop = offsets[spectrum + 1]
        first = written
        total = 0.0
        weighted_logs = 0.0
        for peak in range(start, stop):
            height = weights[peak]
            if height > 0 and mz[peak] <= precursor_mz[spectrum] - PRECURSOR_MARGIN_DA:
                mz[written] = mz[peak]
                weights[written] = math.log(height)
                total += height
                weighted_logs += height * weights[written]
                written += 1
        entropy = math.log(total) - weighted_logs / total
        power = np.float32(0.25 + 0.25 * entropy if entropy < 3 else 1.0)
        total = 0.0
        for peak in range(first, written):
            weights[peak] = math.exp(power * weights[peak])
            total += weights[peak]
        for peak in range(first, written):
            weights[peak] /= total
        offsets[spectrum + 1] = written
        start = stop


@kernel
def score_pairs(
    queries: tuple,
    references: tuple,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    rules: tuple,
    space: tuple,
    scores: np.ndarray,
) -> None:
    """`entropy_similarity` for other kernels to call."""
    query_mz, query_weights, query_offsets, query_precursors = queries
    mz, weights, offsets, precursors = references
    absolute, relative, first_pass, last_pass = rules
    # For each sliver of m/z, the first query peak that reaches it, so that most misses cost one look; and for each
    # query peak, the pair and the reference peak that last took it.
    cells, used_by = space
    for query in range(len(query_precursors)):
        first, last = query_offsets[query], query_offsets[query + 1]
        for peak in range(last - 1, first - 1, -1):
            used_by[peak] = -1
            reach = absolute + relative * query_mz[peak]
            low, high = (query_mz[peak] - reach) * _CELLS_PER_DA, (query_mz[peak] + reach) * _CELLS_PER_DA
            for cell in range(int(low), int(high) + 1):
                cells[cell & (_CELLS - 1)] = peak
        for pair in range(row_offsets[query], row_offsets[query + 1]):
            row = rows[pair]
            total = 0.0
            for matching in range(first_pass, last_pass):
                shift = query_precursors[query] - precursors[row] if matching else 0.0
                free = first
                for other in range(offsets[row], offsets[row + 1]):
                    position = mz[other] + shift
                    peak = cells[int(position * _CELLS_PER_DA) & (_CELLS - 1)]
                    if peak < first:  # nothing, or an earlier query's
                        continue
                    reach = absolute if absolute > relative * position else relative * position
                    if peak < free:
                        peak = free
                    while peak < last and (query_mz[peak] < position - reach or used_by[peak] >> 32 == pair):
                        peak += 1
                    if peak == last or query_mz[peak] > position + reach:
                        continue
                    mark = pair << 32 | other - offsets[row]
                    if matching > first_pass and _is_among(mark, used_by, first, last):
                        continue
                    used_by[peak] = mark
                    free = peak + 1
                    ours, theirs = query_weights[peak], weights[other]
                    both = ours + theirs
                    total += ours * math.log(both / ours) + theirs * math.log(both / theirs)
            total /= 2 * math.log(2.0)
            scores[pair] = total if total < 1 else 1.0


@kernel
def _is_among(value: int, values: np.ndarray, start: int, stop: int) -> bool:
    found = False
    for place in range(start, stop):
        found |= values[place] == value
    return found
