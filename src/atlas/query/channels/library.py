"""How well each candidate's own measured spectra match."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from atlas.query.pools import Cohort, Pools
from atlas.spectra.peaks import Peaks, gather_ranges, owners
from atlas.spectra.similarity import entropy_similarity, weigh
from atlas.store.reader import Store
from atlas.store.shards import numbers


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return ["tautomer_hash"]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    ions = pools.ions
    hashes, ids = _directory(store)
    wanted = numbers(pools.structures["tautomer_hash"])[pools.match_rows]
    starts, stops = hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right")
    stops = np.where(is_hidden(pools.cohort, pools.first + ions.molecule[pools.match_ions], wanted), starts, stops)
    places, offsets = gather_ranges(starts, stops)
    matches = owners(offsets)  # of each comparison

    distinct, rows = np.unique(ids[places], return_inverse=True)
    entries = store.library.read_ids(distinct, ["polarity", "precursor_mz", "mz", "intensity"])
    precursors = numbers(entries["precursor_mz"])
    references = weigh(Peaks.from_arrow(entries["mz"], entries["intensity"]), precursors, square_rooted=True)
    queries = weigh(ions.peaks, ions.precursor_mz * ions.charge)
    similarity = entropy_similarity(
        queries, references, rows, offsets[pools.match_offsets], tolerance=pools.options.tolerance
    )

    compared = pools.match_ions[matches]
    peak_counts = np.minimum(np.diff(queries.peaks.offsets)[compared], np.diff(references.peaks.offsets)[rows])
    comparable = (numbers(entries["polarity"])[rows] == ions.polarity[compared]) & (peak_counts > 0)
    same_ion = comparable & (np.abs(precursors[rows] - ions.precursor_mz[compared]) < 0.5)

    def best(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        result = np.full(pools.pair_count, np.nan, np.float32)
        np.fmax.at(result, pools.match_pairs[matches[chosen]], values[chosen])
        return result

    return {
        "library_score": best(similarity, comparable),
        "library_same_adduct": best(similarity, same_ion),
        "library_support": best(similarity * np.log1p(peak_counts), comparable),
        "library_member": (np.bincount(pools.match_pairs[matches], minlength=pools.pair_count) > 0).astype(np.float32),
    }


def is_hidden(cohort: Cohort, molecules: np.ndarray, tautomer_hashes: np.ndarray) -> np.ndarray:
    """Whether each library structure is to be kept from the molecule beside it."""
    hidden = cohort.options.hidden
    if not hidden:
        return np.zeros(tautomer_hashes.shape, bool)
    return tautomer_hashes == np.array([hidden.get(name, 0) for name in cohort.molecule_ids], np.int64)[molecules]


@lru_cache(maxsize=2)
def _directory(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """The library's tautomer hashes, ascending, and the id that has each."""
    table = store.library.read_all(["tautomer_hash", "library_id"])
    hashes = numbers(table["tautomer_hash"])
    order = np.argsort(hashes)
    return hashes[order], numbers(table["library_id"])[order]
