"""How much each candidate resembles the library molecules whose spectra resemble the query's.

A candidate's own spectra are the `library` channel's business, and do not count here.
"""

from collections.abc import Collection

import numpy as np

from atlas.query.channels.library import is_hidden
from atlas.query.pools import Cohort, Pools
from atlas.query.vectors import search_library
from atlas.store.reader import Store
from atlas.store.shards import numbers
from atlas.structures.fingerprint_bits import fingerprint_words, tanimoto

HITS = 32  # molecules, for each query molecule
_ISOMER_DA = 0.01
_SMALL_CHANGE_DA = 45.0  # up to an acetyl or a carboxyl group
_HALF_WEIGHT_DA = 100.0
_FLOOR = 1e-3


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return ["tautomer_hash", "fingerprint"]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    if "analog" not in pools.cohort.results:  # a search reads the whole library
        pools.cohort.results["analog"] = _find_hits(store, pools.cohort)
    similarity, rows, hashes, masses, words = pools.cohort.results["analog"]
    similarity, rows = (matrix[pools.first : pools.first + len(pools.molecule_ids)] for matrix in (similarity, rows))
    molecules, candidates = pools.pair_molecules, pools.candidate_rows
    best_hit = similarity[:, 0]
    weights = (similarity / np.maximum(best_hit, 1e-6)[:, None]) ** 4

    # From here on, a row for each pair and a column for each hit.
    hits = rows[molecules]
    candidate_words = fingerprint_words(pools.structures["fingerprint"])
    alike = tanimoto(candidate_words, np.repeat(candidates, HITS), words, hits.ravel()).reshape(hits.shape)
    other = hashes[hits] != numbers(pools.structures["tautomer_hash"])[candidates, None]
    shifts = np.abs(masses[hits] - numbers(pools.structures["search_mass"])[candidates, None]).astype(np.float32)
    weights = weights[molecules] * other / (1 + shifts / np.float32(_HALF_WEIGHT_DA))
    credit = weights * alike * alike * alike / (weights.sum(axis=1, keepdims=True) + np.float32(1e-6))

    def log_credit(counted: np.ndarray | bool) -> np.ndarray:
        return np.log(np.sum(credit, axis=1, where=counted) + np.float32(_FLOOR))

    found = {
        "analog_score": log_credit(True),
        "analog_close": log_credit((shifts > _ISOMER_DA) & (shifts < _SMALL_CHANGE_DA)),
        "analog_isomer": log_credit(shifts <= _ISOMER_DA),
        "analog_best": (similarity[molecules] * alike * other).max(axis=1),
        "analog_hit": best_hit[molecules],
    }
    return {name: np.where(best_hit[molecules] > 0, values, np.float32(np.nan)) for name, values in found.items()}


def _find_hits(store: Store, cohort: Cohort) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each molecule, its hits' similarities (best first, padded with 0) and their rows in the last three arrays:
    tautomer hashes, search masses and fingerprints."""
    ions = cohort.make_ions()
    # The guessed adducts of one spectrum share a search.
    _, searched = np.unique(np.stack([ions.molecule, ions.polarity, ions.precursor_mz]), axis=1, return_index=True)
    ids, scores = search_library(
        store,
        ions.peaks.take(searched),
        (ions.precursor_mz * ions.charge)[searched],
        ions.polarity[searched],
        k=HITS + 8,
        tolerance=cohort.options.tolerance,
    )
    found = scores > 0
    molecules, scores = np.broadcast_to(ions.molecule[searched, None], found.shape)[found], scores[found]
    # Some entry is always read, for the padding to point at.
    distinct, rows = np.unique(np.append(ids[found], store.library.shards()[0].first_id), return_inverse=True)
    entries = store.library.read_ids(distinct, ["tautomer_hash", "search_mass", "fingerprint"])
    hashes = numbers(entries["tautomer_hash"])

    # A library molecule counts once, by its best adduct.
    order = np.flatnonzero(~is_hidden(cohort, molecules, hashes[rows[:-1]]))
    order = order[np.lexsort((hashes[rows[order]], -scores[order], molecules[order]))]
    _, firsts = np.unique(np.stack([molecules[order], hashes[rows[order]]]), axis=1, return_index=True)
    order = order[np.sort(firsts)]
    places = np.arange(len(order)) - np.searchsorted(molecules[order], molecules[order])
    order, places = order[places < HITS], places[places < HITS]

    shape = (len(cohort.molecule_ids), HITS)
    similarity, hit_rows = np.zeros(shape, np.float32), np.zeros(shape, np.int64)
    similarity[molecules[order], places], hit_rows[molecules[order], places] = scores[order], rows[order]
    return similarity, hit_rows, hashes, numbers(entries["search_mass"]), fingerprint_words(entries["fingerprint"])
