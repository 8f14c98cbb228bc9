"""The best matches found so far for each query, scored exactly."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from atlas.jit import kernel
from atlas.spectra.peaks import gather_ranges
from atlas.spectra.similarity import Mode, Weighted, entropy_similarity
from atlas.spectra.tolerance import Tolerance

_PAIRS_AT_ONCE = 200_000


class References(NamedTuple):
    """Stored spectra, ready to compare."""

    ids: np.ndarray
    spectra: Weighted


@dataclass(frozen=True)
class Hits:
    """Row `i` of `ids` and `scores` is query `i`'s hits, best first and then by id. Empty places hold -1 and 0."""

    queries: Weighted
    mode: Mode
    tolerance: Tolerance
    ids: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, queries: Weighted, k: int, mode: Mode, tolerance: Tolerance) -> "Hits":
        shape = (queries.peaks.size, k)
        return cls(queries, mode, tolerance, np.full(shape, -1), np.zeros(shape, np.float32))

    def offer(self, references: References, rows: np.ndarray, offsets: np.ndarray) -> None:
        """Score query `i` against the references `rows[offsets[i]:offsets[i + 1]]`, which it has not met before."""
        scores = entropy_similarity(
            self.queries, references.spectra, rows, offsets, tolerance=self.tolerance, mode=self.mode
        )
        keep_best(references.ids, rows, offsets, scores, self.ids, self.scores)

    def offer_ranges(self, references: References, starts: np.ndarray, stops: np.ndarray) -> None:
        """Score query `i` against the references from `starts[i]` to `stops[i]`."""
        if len(starts) == 1:  # worth a path of its own: the general one takes longer than the scoring
            return self.offer(references, np.arange(starts[0], stops[0]), np.array([0, stops[0] - starts[0]]))
        self.in_parallel(
            lambda part, place: part.offer(references, *gather_ranges(starts[place], stops[place])),
            _PAIRS_AT_ONCE // max(int((stops - starts).max(initial=0)), 1),
        )

    def in_parallel(self, work: Callable[["Hits", slice], None], queries_at_once: int) -> None:
        """Call `work` on views of a few queries each, on as many threads as Arrow uses."""
        step = max(queries_at_once, 1)
        places = [slice(start, start + step) for start in range(0, len(self.ids), step)]
        if len(places) == 1:
            return work(self, places[0])
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(lambda place: work(self.view(place), place), places))

    def view(self, place: slice) -> "Hits":
        queries = self.queries.take(np.arange(len(self.ids))[place])
        return Hits(queries, self.mode, self.tolerance, self.ids[place], self.scores[place])


@kernel
def keep_best(
    ids: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    best_ids: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    """Insert each `ids[rows[i]]` whose score is above zero into its query's sorted row."""
    k = best_ids.shape[1]
    for query in range(len(offsets) - 1):
        for pair in range(offsets[query], offsets[query + 1]):
            score = scores[pair]
            if score <= 0 or score < best_scores[query, k - 1]:
                continue
            found = ids[rows[pair]]
            place = k
            while place > 0 and (
                best_scores[query, place - 1] < score
                or (best_scores[query, place - 1] == score and best_ids[query, place - 1] > found)
            ):
                place -= 1
                if place + 1 < k:
                    best_scores[query, place + 1] = best_scores[query, place]
                    best_ids[query, place + 1] = best_ids[query, place]
            if place < k:
                best_scores[query, place] = score
                best_ids[query, place] = found
