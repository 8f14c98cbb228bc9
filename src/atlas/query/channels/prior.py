"""What speaks for a candidate before any fragment is looked at."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.models.segments import segment_max
from atlas.query.pools import Pools
from atlas.store.reader import Store

LATER_TIER_WEIGHT = 0.1  # of a tier that has no weight of its own; the first tier's is 1
_TYPICAL_ERROR_PPM = 3.0
# How often an ion of unstated adduct is of each kind, against the commonest of its polarity. Rough figures.
_ADDUCT_ODDS = {"[M+H]+": 1.0, "[M-H]-": 1.0, "[M+CH2O2-H]-": 0.3, "[M+Na]+": 0.15, "[M+K]+": 0.02}
_OTHER_ADDUCT_ODDS = 0.1


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return []


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    found = {
        "prior_score": _window_odds(pools) + (_tier_shares(store, pools) if pools.from_windows else 0),
        "prior_mass_error": -np.log1p((pools.mass_error_ppm / _TYPICAL_ERROR_PPM) ** 2),
    }
    if pools.options.popularity:
        if not store.manifest.count_columns:
            raise AtlasError("A popularity prior needs count columns, such as PubMed_Count, and this atlas has none.")
        counts = sum(pools.structures[name].fill_null(0).to_numpy().clip(0) for name in store.manifest.count_columns)
        found["prior_popularity"] = np.log1p(counts)[pools.candidate_rows]
    return {name: values.astype(np.float32) for name, values in found.items()}


def _tier_shares(store: Store, pools: Pools) -> np.ndarray:
    """The logarithm of the tier's weight over its number of candidates, so that a big tier cannot drown a small one."""
    tiers = store.manifest.tiers
    weights = np.array([tier.weight or (LATER_TIER_WEIGHT if place else 1) for place, tier in enumerate(tiers)])
    names = pa.array([tier.name for tier in tiers])
    pair_tiers = pc.index_in(pools.structures["tier"], names).to_numpy()[pools.candidate_rows]
    groups = pools.pair_molecules * len(tiers) + pair_tiers
    counts = np.bincount(groups, minlength=len(pools.molecule_ids) * len(tiers)).reshape(-1, len(tiers))
    # Earlier tiers count too: a later one may hold their structures, and should gain nothing by being sparse.
    return np.log(weights[pair_tiers] / counts.cumsum(axis=1).ravel()[groups])


def _window_odds(pools: Pools) -> np.ndarray:
    """The log-odds against a mass that rests on an unusual guess of adduct, or on few of the molecule's spectra."""
    ions = pools.ions
    odds = np.where(ions.guessed, [_ADDUCT_ODDS.get(adduct, _OTHER_ADDUCT_ODDS) for adduct in ions.adduct], 1)
    support = np.bincount(
        pools.match_pairs, (odds * np.diff(ions.measured_offsets))[pools.match_ions], pools.pair_count
    )
    return np.log(support / segment_max(support.astype(float), pools.candidate_offsets)[pools.pair_molecules])
