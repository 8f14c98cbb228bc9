"""Searching stored spectra: FAISS finds a shortlist, and the exact kernel scores it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from atlas.query.hits import Hits, References
from atlas.query.spectrum_sets import PLAIN_IONS, SpectrumSet
from atlas.spectra.binning import WIDEST_TOLERANCE_DA
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.spectra.similarity import Mode, Weighted, weigh
from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance
from atlas.store.manifest import Shard
from atlas.store.reader import Store
from atlas.store.resident import ResidentStore

if TYPE_CHECKING:
    from atlas.store.indexes import Scanner

BLOCK_ROWS = 500_000  # whose codes are in memory at once
_SHORTLISTED_AT_ONCE = 4_000_000
_QUERIES_A_THREAD = 96


def shortlist_size(rows: int, k: int) -> int:
    """More spectra bring more near misses, though far fewer than in proportion."""
    return max(int(1.5 * rows**0.5), 100) + 4 * k


class DiskSearch:
    """Reads what one search needs, a shard at a time, and keeps none of it."""

    def __init__(self, store: Store, spectra: SpectrumSet) -> None:
        self.store, self.spectra = store, spectra
        self.shards = spectra.shards(store)
        self.rows = sum(shard.rows for shard in self.shards)

    def search(self, hits: Hits, *, exact: bool = False) -> None:
        """Add the set's best matches to `hits`. A small set is quicker to scan than to shortlist."""
        size = shortlist_size(self.rows, hits.ids.shape[1])
        indexed = all(self.spectra.key in shard.indexes for shard in self.shards)
        if indexed and not exact and self.rows > 2 * size and hits.tolerance.da <= WIDEST_TOLERANCE_DA:
            return self._shortlist(hits, size)
        for references in self._everything():
            count = len(hits.ids)
            hits.offer_ranges(references, np.zeros(count, np.int64), np.full(count, len(references.ids)))

    def search_precursors(self, hits: Hits, lows: np.ndarray, highs: np.ndarray) -> None:
        """Add the best matches among those in each query's window of precursor m/z."""
        for references in self._around(lows, highs):
            precursors = references.spectra.precursor_mz
            hits.offer_ranges(references, precursors.searchsorted(lows), precursors.searchsorted(highs, "right"))

    def _everything(self) -> Iterator[References]:
        for shard in self.shards:
            yield self.spectra.read(self.store, shard.first_id + self.spectra.members(self.store, shard))

    def _around(self, lows: np.ndarray, highs: np.ndarray) -> Iterator[References]:
        for shard in self.shards:
            if len(rows := self.spectra.members_near(self.store, shard, lows, highs)):
                yield self.spectra.read(self.store, shard.first_id + rows)

    def _scanner(self, shards: list[Shard], mode: Mode) -> tuple["Scanner", np.ndarray]:
        """The codes of these shards' members, and the id of each."""
        from atlas.store.indexes import Scanner, read_codes

        members = [(shard, self.spectra.members(self.store, shard)) for shard in shards]
        codes = (read_codes(self.store, shard.indexes[self.spectra.key], rows, mode) for shard, rows in members)
        return Scanner(codes, mode), np.concatenate([shard.first_id + rows for shard, rows in members])

    def _shortlist(self, hits: Hits, size: int) -> None:
        step = max(_SHORTLISTED_AT_ONCE // size, 1)
        for start in range(0, len(hits.ids), step):
            part = hits.view(slice(start, start + step))
            ids = self._likeliest(part, size)
            for shard in self.shards:
                inside = (ids >= shard.first_id) & (ids < shard.first_id + shard.rows)
                if inside.any():
                    distinct, rows = np.unique(ids[inside], return_inverse=True)
                    part.offer(self.spectra.read(self.store, distinct), rows, offsets_from_counts(inside.sum(1)))

    def _likeliest(self, hits: Hits, size: int) -> np.ndarray:
        """For each query, the ids with the best estimates; -1 where there are too few."""
        ids = np.full((len(hits.ids), 2 * size), -1)  # the best so far, then the best of one block
        estimates = np.full(ids.shape, -np.inf, np.float32)
        blocks = np.cumsum([shard.rows for shard in self.shards]) // BLOCK_ROWS
        for _, block in groupby(zip(blocks, self.shards, strict=True), lambda numbered: numbered[0]):
            scanner, block_ids = self._scanner([shard for _, shard in block], hits.mode)

            def scan(part: Hits, place: slice, scanner: "Scanner" = scanner, labels: np.ndarray = block_ids) -> None:
                estimates[place, size:], rows = scanner.search(part.queries, part.tolerance, size)
                ids[place, size:] = np.append(labels, -1)[rows]

            hits.in_parallel(scan, _QUERIES_A_THREAD)
            order = np.argpartition(-estimates, size, axis=1)
            ids, estimates = np.take_along_axis(ids, order, 1), np.take_along_axis(estimates, order, 1)
        return ids[:, :size]


class MemorySearch(DiskSearch):
    """Keeps the weighted spectra, and the codes of each mode, from their first use."""

    def __init__(self, store: Store, spectra: SpectrumSet) -> None:
        super().__init__(store, spectra)
        self._scanners: dict[Mode, Scanner] = {}

    @cached_property
    def references(self) -> References:
        ids, spectra = zip(*super()._everything(), strict=True)
        return References(np.concatenate(ids), Weighted.concatenate(spectra))

    def _everything(self) -> Iterator[References]:
        yield self.references

    def _around(self, lows: np.ndarray, highs: np.ndarray) -> Iterator[References]:
        yield self.references

    def _shortlist(self, hits: Hits, size: int) -> None:
        if hits.mode not in self._scanners:
            self._scanners[hits.mode] = self._scanner(self.shards, hits.mode)[0]
        scanner, references = self._scanners[hits.mode], self.references
        size = min(size, len(references.ids))

        def scan(part: Hits, _: slice) -> None:
            rows = scanner.search(part.queries, part.tolerance, size)[1]
            found = rows >= 0
            part.offer(references, rows[found], offsets_from_counts(found.sum(1)))

        hits.in_parallel(scan, _QUERIES_A_THREAD)


def open_search(store: Store, spectra: SpectrumSet) -> DiskSearch:
    if not isinstance(store, ResidentStore) or spectra.part not in store.held or spectra.mass_range:
        return DiskSearch(store, spectra)
    if spectra not in store.derived:
        store.derived[spectra] = (MemorySearch if spectra.shards(store) else DiskSearch)(store, spectra)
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
    """For cleaned, linear spectra: matrices of `library_id` and exact score, best first, padded with -1 and 0."""
    queries = weigh(peaks, precursor_mz)
    found = Hits.empty(queries, k, mode, tolerance)
    for sign, ion_type in PLAIN_IONS.items():
        if len(rows := np.flatnonzero(polarity == sign)):
            hits = Hits.empty(queries.take(rows), k, mode, tolerance)
            for library in store.manifest.libraries:
                open_search(store, SpectrumSet(library.name, None, ion_type)).search(hits)
            found.ids[rows], found.scores[rows] = hits.ids, hits.scores
    return found.ids, found.scores
