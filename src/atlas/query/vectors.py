"""Searching stored spectra, from disk or in memory. Every score comes from the exact kernel."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from atlas.query.hits import Hits, References
from atlas.query.postings import Postings
from atlas.query.spectrum_sets import PLAIN_IONS, SpectrumSet
from atlas.spectra.binning import BIN_DA
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.spectra.similarity import PASSES, Mode, Weighted, weigh
from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance
from atlas.store.manifest import Shard
from atlas.store.reader import Store
from atlas.store.resident import ResidentStore

BLOCK_ROWS = 400_000  # searched as one; their running scores fit a core's cache
_QUERIES_A_THREAD = 24


def shortlist_size(rows: int, k: int) -> int:
    """More spectra bring more near misses, though far fewer than in proportion."""
    return min(int(6 * rows**0.5), 20_000) + 10 * k


class DiskSearch:
    """Reads what one search needs, a shard at a time, and keeps none of it."""

    def __init__(self, store: Store, spectra: SpectrumSet) -> None:
        self.store, self.spectra = store, spectra
        self.shards = spectra.shards(store)
        self.rows = sum(shard.rows for shard in self.shards)

    def search(self, hits: Hits, *, exact: bool = False) -> None:
        """Add the set's best matches to `hits`.

        A FAISS shortlist spares the reading of most spectra. Where the queries' shortlists would cover the set anyway,
        the exact search is quicker.
        """
        size = shortlist_size(self.rows, hits.ids.shape[1])
        indexed = all(self.spectra.key in shard.indexes for shard in self.shards)
        if indexed and not exact and size * len(hits.ids) < self.rows and hits.tolerance.da <= BIN_DA:
            return self.search_shortlists(hits, size)
        for shard in self.shards:
            Postings(self._read(shard), PASSES[hits.mode]).search(hits)

    def search_shortlists(self, hits: Hits, size: int) -> None:
        ids = np.empty((len(hits.ids), 0), np.int64)
        estimates = np.empty(ids.shape, np.float32)
        for block in self._blocks():
            more_ids, more_estimates = self._estimate(hits, block, size)
            ids, estimates = np.hstack([ids, more_ids]), np.hstack([estimates, more_estimates])
            best = np.argpartition(-estimates, size - 1, axis=1)[:, :size]
            ids, estimates = np.take_along_axis(ids, best, 1), np.take_along_axis(estimates, best, 1)
        for shard in self.shards:
            inside = (ids >= shard.first_id) & (ids < shard.first_id + shard.rows)
            if inside.any():
                distinct, rows = np.unique(ids[inside], return_inverse=True)
                hits.offer(self.spectra.read(self.store, distinct), rows, offsets_from_counts(inside.sum(1)))

    def search_precursors(self, hits: Hits, lows: np.ndarray, highs: np.ndarray) -> None:
        """Add the best matches among those in each query's window of precursor m/z."""
        for references in self._around(lows, highs):
            precursors = references.spectra.precursor_mz
            hits.offer_ranges(references, precursors.searchsorted(lows), precursors.searchsorted(highs, "right"))

    def _estimate(self, hits: Hits, block: list[Shard], size: int) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the ids of the block's best estimates, padded with -1, and those estimates."""
        from atlas.store.indexes import Scanner, read_codes

        members = [(shard, self.spectra.members(self.store, shard)) for shard in block]
        codes = (read_codes(self.store, shard.indexes[self.spectra.key], rows, hits.mode) for shard, rows in members)
        scanner = Scanner(codes, hits.mode)
        rows, estimates = np.empty((len(hits.ids), size), np.int64), np.empty((len(hits.ids), size), np.float32)

        def scan(part: Hits, place: slice) -> None:
            estimates[place], rows[place] = scanner.search(part.queries, part.tolerance, size)

        hits.in_parallel(scan, _QUERIES_A_THREAD)
        return np.concatenate([*(shard.first_id + rows for shard, rows in members), [-1]])[rows], estimates

    def _around(self, lows: np.ndarray, highs: np.ndarray) -> Iterable[References]:
        for shard in self.shards:
            if len(rows := self.spectra.members_near(self.store, shard, lows, highs)):
                yield self.spectra.read(self.store, shard.first_id + rows)

    def _read(self, shard: Shard) -> References:
        return self.spectra.read(self.store, shard.first_id + self.spectra.members(self.store, shard))

    def _blocks(self) -> Iterator[list[Shard]]:
        numbers = np.cumsum([shard.rows for shard in self.shards]) // BLOCK_ROWS
        for number in np.unique(numbers):
            yield [self.shards[place] for place in np.flatnonzero(numbers == number)]


class MemorySearch(DiskSearch):
    """Keeps the spectra, and their postings for each mode, from their first use. It is always exact."""

    def __init__(self, store: Store, spectra: SpectrumSet) -> None:
        super().__init__(store, spectra)
        self._postings: dict[Mode, list[Postings]] = {}

    def search(self, hits: Hits, *, exact: bool = False) -> None:
        if hits.mode not in self._postings:
            self._postings[hits.mode] = [Postings(references, PASSES[hits.mode]) for references in self._references]
        for postings in self._postings[hits.mode]:
            postings.search(hits)

    def _around(self, lows: np.ndarray, highs: np.ndarray) -> Iterable[References]:
        return self._references

    @cached_property
    def _references(self) -> list[References]:
        blocks = (zip(*map(self._read, block), strict=True) for block in self._blocks())
        return [References(np.concatenate(ids), Weighted.concatenate(spectra)) for ids, spectra in blocks]


def open_search(store: Store, spectra: SpectrumSet) -> DiskSearch:
    if not isinstance(store, ResidentStore) or spectra.part not in store.held or spectra.mass_range:
        return DiskSearch(store, spectra)
    if spectra not in store.derived:
        store.derived[spectra] = MemorySearch(store, spectra)
    return store.derived[spectra]


def search_library(
    store: Store,
    peaks: Peaks,
    precursor_mz: np.ndarray,
    polarity: np.ndarray,
    *,
    k: int = 50,
    mode: Mode = "hybrid",
    tolerance: Tolerance = HIGH_RESOLUTION,
) -> tuple[np.ndarray, np.ndarray]:
    """For cleaned, linear spectra: matrices of `library_id` and score, best first, padded with -1 and 0.

    The search is exact, so that a molecule's ranking does not depend on what else is ranked with it.
    """
    queries = weigh(peaks, precursor_mz)
    found = Hits.empty(queries, k, mode, tolerance)
    for sign, ion_type in PLAIN_IONS.items():
        if len(rows := np.flatnonzero(polarity == sign)):
            hits = Hits.empty(queries.take(rows), k, mode, tolerance)
            for library in store.manifest.libraries:
                open_search(store, SpectrumSet(library.name, None, ion_type)).search(hits, exact=True)
            found.ids[rows], found.scores[rows] = hits.ids, hits.scores
    return found.ids, found.scores
