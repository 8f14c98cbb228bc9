"""How well each candidate's predicted spectra match the measured ones."""

from collections.abc import Collection

import numpy as np

from atlas.chem.adducts import parse_adduct
from atlas.query.pools import Pools
from atlas.spectra.likelihood import Fit, match_likelihood
from atlas.spectra.peaks import Peaks
from atlas.store.reader import Store
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns
from atlas.store.shards import numbers


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    predictors = store.manifest.predictors
    return [name for key in predictors for ion_type in ion_types for name in spectrum_columns(key, ion_type)]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    return {
        f"predicted_{name}" if key == OWN_PREDICTOR else f"predicted_{key}_{name}": pools.average(values)
        for key in store.manifest.predictors
        for name, values in zip(Fit._fields, _fit(pools, key), strict=True)
    }


def _fit(pools: Pools, predictor: str) -> np.ndarray:
    """For each field of `Fit` and each match; NaN where either side has no peaks."""
    ions = pools.ions
    has_fragments = np.diff(ions.peaks.offsets) > 0
    fit = np.full((len(Fit._fields), len(pools.match_pairs)), np.nan, np.float32)
    for ion_type in set(ions.ion_type.tolist()) - {""}:
        stored = Peaks.from_arrow(*(pools.structures[name] for name in spectrum_columns(predictor, ion_type)))
        served = (has_fragments & (ions.ion_type == ion_type))[pools.match_ions]
        matches = np.flatnonzero(served & (np.diff(stored.offsets) > 0)[pools.match_rows])
        fit[:, matches] = match_likelihood(
            ions.peaks,
            stored,
            parse_adduct(ion_type).mz(numbers(pools.structures["search_mass"])),
            pools.match_rows[matches],
            np.searchsorted(matches, pools.match_offsets),
            tolerance=pools.options.tolerance,
        )
    return fit
