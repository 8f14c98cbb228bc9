"""An exact search that looks at few spectra: peaks sorted by m/z bound every score, and the best bounds are scored."""

from functools import cache

import numpy as np

from atlas.jit import kernel
from atlas.query.hits import Hits, References, keep_best
from atlas.spectra.similarity import matching_of, score_pairs, shared_entropy, work_space

_CELLS_PER_DA = 250
_LAST_CELL = 2000 * _CELLS_PER_DA  # takes all heavier peaks too
_BLOCK = 64
_ONE = 1 << 14  # a similarity of 1, in a 16-bit sum
# A weight's level is the top of its float32: sixteen levels to a factor of two, and 255 ends just above 1.
_LEVEL_SHIFT = 19
_LEVEL_ZERO = (int(np.float32(1).view(np.int32)) >> _LEVEL_SHIFT) - 255
_QUERIES_A_THREAD = 64


class Postings:
    """The peaks of up to 2**24 spectra by m/z, by neutral loss or both. A posting is a row and a level of weight."""

    def __init__(self, references: References, passes: tuple[int, int]) -> None:
        self.references = references
        (mz, weights, offsets), precursors = references.spectra
        self._starts = np.zeros((passes[1] - passes[0]) * (_LAST_CELL + 1) + 2, np.int64)
        self._postings = np.empty((passes[1] - passes[0]) * len(mz), np.uint32)
        _sort_peaks(mz, weights.view(np.int32), offsets, precursors, *passes, self._starts, self._postings)

    def search(self, hits: Hits) -> None:
        hits.in_parallel(self._search, _QUERIES_A_THREAD)

    def _search(self, hits: Hits, _: slice) -> None:
        ids, spectra = self.references
        blocks = len(ids) // _BLOCK + 1
        _search(
            hits.queries.arrays,
            hits.queries.peaks.intensity.view(np.int32),
            spectra.arrays,
            ids,
            self._starts,
            self._postings,
            _ceilings(),
            matching_of(hits.tolerance, hits.mode),
            work_space(hits.queries),
            np.zeros(blocks * _BLOCK, np.uint16),
            np.empty(blocks, np.uint16),
            np.empty(len(ids), np.int64),
            np.empty(len(ids), np.float32),
            np.zeros(2, np.int64),
            hits.ids,
            hits.scores,
        )


@cache
def _ceilings() -> np.ndarray:
    """The most that two matched peaks of these levels can add."""
    weights = (np.arange(1, 257, dtype=np.int32) + _LEVEL_ZERO << _LEVEL_SHIFT).view(np.float32).astype(np.float64)
    return np.ceil(shared_entropy(weights[:, None], weights) * _ONE).astype(np.uint16)


@kernel
def _cell(position: float, side: int) -> int:
    cell = position * _CELLS_PER_DA
    return side * (_LAST_CELL + 1) + (0 if not cell > 0 else _LAST_CELL if cell > _LAST_CELL else int(cell))


@kernel
def _sort_peaks(
    mz: np.ndarray,
    weight_bits: np.ndarray,
    offsets: np.ndarray,
    precursors: np.ndarray,
    first_pass: int,
    last_pass: int,
    starts: np.ndarray,
    postings: np.ndarray,
) -> None:
    """A counting sort, after which a cell has `postings[starts[cell]:starts[cell + 1]]`."""
    for placing in range(2):
        for matching in range(first_pass, last_pass):
            for row in range(len(precursors)):
                for peak in range(offsets[row], offsets[row + 1]):
                    cell = _cell(precursors[row] - mz[peak] if matching else mz[peak], matching - first_pass)
                    if placing:
                        level = (weight_bits[peak] >> _LEVEL_SHIFT) - _LEVEL_ZERO
                        postings[starts[cell + 1]] = row << 8 | (level if level > 0 else 0)
                    starts[cell + 2 - placing] += 1
        if not placing:
            for cell in range(1, len(starts)):
                starts[cell] += starts[cell - 1]


@kernel
def _search(
    queries: tuple,
    weight_bits: np.ndarray,
    references: tuple,
    ids: np.ndarray,
    starts: np.ndarray,
    postings: np.ndarray,
    ceilings: np.ndarray,
    rules: tuple,
    space: tuple,
    bounds: np.ndarray,
    block_bounds: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    row_offsets: np.ndarray,
    best_ids: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    mz, weights, offsets, precursors = queries
    absolute, relative, first_pass, last_pass = rules
    for query in range(len(precursors)):
        for peak in range(offsets[query], offsets[query + 1]):
            level = (weight_bits[peak] >> _LEVEL_SHIFT) - _LEVEL_ZERO
            gains = ceilings[level if level > 0 else 0]
            reach = (absolute if absolute > relative * mz[peak] else relative * mz[peak]) + 1e-4
            for side in range(last_pass - first_pass):
                position = precursors[query] - mz[peak] if first_pass + side else mz[peak]
                for posting in postings[
                    starts[_cell(position - reach, side)] : starts[_cell(position + reach, side) + 1]
                ]:
                    owner = np.uint32(posting >> 8)  # unsigned, so that indexing needs no test for wrapping
                    total = bounds[owner] + gains[np.uint8(posting)]
                    bounds[owner] = total if total < 0xFFFF else 0xFFFF

        highest = np.uint16(0)
        for block in range(len(block_bounds)):
            most = np.uint16(0)
            for place in range(_BLOCK):
                bound = bounds[np.uint64(block * _BLOCK + place)]
                most = bound if bound > most else most
            block_bounds[block] = most
            highest = most if most > highest else highest

        # Band by band from the top, until no bound is left that reaches the k-th score.
        one_query = mz, weights, offsets[query : query + 2], precursors[query : query + 1]
        high = int(np.int64(highest)) + 1
        while True:
            needed = 1 + int(best_scores[query, -1] * (_ONE - 1))
            if high <= needed:
                break
            low = high * 7 // 8 if high * 7 // 8 > needed else needed
            count = 0
            for block in range(len(block_bounds)):
                if block_bounds[block] >= low:
                    for row in range(block * _BLOCK, (block + 1) * _BLOCK):
                        if low <= bounds[row] < high:
                            rows[count] = row
                            count += 1
            row_offsets[1] = count
            score_pairs(one_query, references, rows, row_offsets, rules, space, scores)
            keep_best(ids, rows, row_offsets, scores, best_ids[query : query + 1], best_scores[query : query + 1])
            high = low
        for place in range(len(bounds)):
            bounds[place] = 0
