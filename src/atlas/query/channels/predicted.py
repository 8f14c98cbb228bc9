"""How well each candidate's predicted spectra match the measured ones."""

from collections.abc import Collection

import numpy as np

from atlas.chem.adducts import parse_adduct
from atlas.query.pools import Pools
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import entropy_similarity, weigh
from atlas.store.reader import Store
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns
from atlas.store.shards import numbers


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    predictors = store.manifest.predictors
    return [name for key in predictors for ion_type in ion_types for name in spectrum_columns(key, ion_type)]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    return {
        "predicted_score" if key == OWN_PREDICTOR else f"predicted_{key}_score": pools.average(_similarity(pools, key))
        for key in store.manifest.predictors
    }


def _similarity(pools: Pools, predictor: str) -> np.ndarray:
    """For each match; NaN where either side has no fragments."""
    ions = pools.ions
    queries = weigh(ions.peaks, ions.precursor_mz * ions.charge)
    has_fragments = np.diff(queries.peaks.offsets) > 0
    scores = np.full(len(pools.match_pairs), np.nan, np.float32)
    for ion_type in set(ions.ion_type.tolist()) - {""}:
        stored = Peaks.from_arrow(*(pools.structures[name] for name in spectrum_columns(predictor, ion_type)))
        precursors = parse_adduct(ion_type).mz(numbers(pools.structures["search_mass"]))
        served = (has_fragments & (ions.ion_type == ion_type))[pools.match_ions]
        matches = np.flatnonzero(served & (np.diff(stored.offsets) > 0)[pools.match_rows])
        scores[matches] = entropy_similarity(
            queries,
            weigh(stored, precursors, square_rooted=True),
            pools.match_rows[matches],
            np.searchsorted(matches, pools.match_offsets),
            tolerance=pools.options.tolerance,
        )
    return scores
