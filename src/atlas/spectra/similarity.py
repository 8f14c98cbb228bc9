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
    _score(
        *queries.peaks,
        queries.precursor_mz,
        *references.peaks,
        references.precursor_mz,
        rows,
        row_offsets,
        float(tolerance.da),
        tolerance.ppm * 1e-6,
        *PASSES[mode],
        np.full(_CELLS, -1, np.int32),
        np.full(len(queries.peaks.mz), -1, np.int64),
        scores,
    )
    return scores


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
def _score(
    query_mz: np.ndarray,
    query_weights: np.ndarray,
    query_offsets: np.ndarray,
    query_precursors: np.ndarray,
    mz: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    precursors: np.ndarray,
    rows: np.ndarray,
    row_offsets: np.ndarray,
    absolute: float,
    relative: float,
    first_pass: int,
    last_pass: int,
    cells: np.ndarray,
    used_by: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`cells` holds, for each sliver of m/z, the first query peak that reaches it, so most misses cost one look."""
    for query in range(len(query_precursors)):
        first, last = query_offsets[query], query_offsets[query + 1]
        for peak in range(last - 1, first - 1, -1):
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
