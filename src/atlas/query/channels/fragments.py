"""How much of a spectrum a candidate's fragments explain, and how cheaply. Nothing here is learned.

It enumerates fragments at query time, so it needs RDKit.
"""

from collections.abc import Collection

import numpy as np

from atlas.chem.adducts import parse_adduct
from atlas.chem.elements import MASSES, PROTON_MASS
from atlas.query.pools import Pools
from atlas.spectra.tolerance import Tolerance
from atlas.store.reader import Store

_HYDROGEN_SHIFTS = np.arange(-3, 2)  # a piece keeps its own hydrogens, and a broken bond leaves it one short
_SHIFT_COST = 1.0
_COST_SCALE = 8.0


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return []


def features(store: Store, pools: Pools, shortlisted: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """`shortlisted` says which pairs to check; all by default."""
    from atlas.structures.fragments import fragment_masses

    ions, smiles = pools.ions, pools.structures["smiles"]
    checked = np.diff(ions.peaks.offsets)[pools.match_ions] > 0
    matches = np.flatnonzero(checked if shortlisted is None else checked & shortlisted[pools.match_pairs])
    matches = matches[np.argsort(pools.match_rows[matches], kind="stable")]
    rows, starts = np.unique(pools.match_rows[matches], return_index=True)
    scores = np.full((len(pools.match_pairs), 2), np.nan)
    for row, own_matches in zip(rows, np.split(matches, starts[1:]), strict=False):
        masses, costs = fragment_masses(smiles[row].as_py())
        for match in own_matches:
            ion = pools.match_ions[match]
            peaks = slice(*ions.peaks.offsets[ion : ion + 2])
            carriers = _charge_carriers(ions.adduct[ion])
            scores[match] = explain(
                ions.peaks.mz[peaks], ions.peaks.intensity[peaks], masses, costs, carriers, pools.options.tolerance
            )
    return {"fragments_score": pools.average(scores[:, 1]), "fragments_explained": pools.average(scores[:, 0])}


def explain(
    mz: np.ndarray,
    intensity: np.ndarray,
    masses: np.ndarray,
    costs: np.ndarray,
    carriers: np.ndarray,
    tolerance: Tolerance,
) -> tuple[float, float]:
    """The explained share of square-root intensity, and a score that also favours heavy peaks and weak bonds."""
    shifts = (carriers[:, None] + _HYDROGEN_SHIFTS * MASSES["H"]).ravel()
    shift_costs = np.tile(_SHIFT_COST * np.abs(np.abs(_HYDROGEN_SHIFTS) - 1), len(carriers))
    order = np.argsort(masses)
    # A last, endless cost lets a range end past the heaviest fragment.
    masses, costs = masses[order], np.append(costs[order], np.inf)
    wanted, reach = mz[:, None] - shifts, np.maximum(tolerance.da, tolerance.ppm * 1e-6 * mz)[:, None]
    starts, stops = masses.searchsorted(wanted - reach), masses.searchsorted(wanted + reach, "right")
    least = np.minimum.reduceat(costs, np.stack([starts, stops], axis=-1).ravel())[::2].reshape(starts.shape)
    paid = (np.where(starts < stops, least, np.inf) + shift_costs).min(axis=1)
    heights = np.sqrt(intensity)
    weights = heights * np.sqrt(mz)
    return heights[paid < np.inf].sum() / heights.sum(), weights @ np.exp(-paid / _COST_SCALE) / weights.sum()


def _charge_carriers(adduct_name: str) -> np.ndarray:
    """What a neutral piece gains to become an ion: a proton of either sign, or the adduct's metal."""
    adduct = parse_adduct(adduct_name)
    metals = [MASSES[symbol] - MASSES["H"] for symbol in ("Na", "K", "Li") if adduct.composition.get(symbol, 0) > 0]
    return adduct.polarity * PROTON_MASS + np.array([0.0, *metals])
