"""The formula and the likeliest fragment of a molecule's predicted peaks."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import parse_adduct
from atlas.chem.elements import ELEMENTS
from atlas.chem.formulas import format_formula
from atlas.models.inputs import Molecule
from atlas.spectra.peaks import offsets_from_counts


def trace_peaks(
    molecule: Molecule, ion_type: str, series: np.ndarray, ions: np.ndarray, weights: np.ndarray
) -> dict[str, pa.Array]:
    """The columns `formula` and `atoms`. `weights` has a row a series; one series further is the precursor."""
    shifts, fragments = molecule.fragment_ions.shape
    weights = weights.reshape(len(weights), shifts, -1)[:, :, :fragments].reshape(len(weights), -1)
    is_precursor, ion_of = series == len(weights), molecule.fragment_ions.ravel()
    likeliest = np.full((len(weights) + 1, len(molecule.counts) + 1), -1)  # the last column takes impossible ions
    for own, own_weights in zip(likeliest, weights, strict=False):
        best = np.zeros(len(own), weights.dtype)
        np.maximum.at(best, ion_of, own_weights)
        winners = np.flatnonzero(own_weights == best[ion_of])
        own[ion_of[winners]] = winners % fragments
    likeliest[-1] = 0
    chosen = likeliest[series, ions]
    members = molecule.members[chosen] * (chosen >= 0)[:, None]

    gains = [(("Na", 1), ("H", -1))] * (len(weights) - 1) + [(), tuple(parse_adduct(ion_type).composition.items())]
    counts = np.where(is_precursor[:, None], molecule.total, molecule.counts[ions]).tolist()
    formulas = [_formula(tuple(own), gains[kind]) + ion_type[-1] for own, kind in zip(counts, series, strict=True)]
    offsets = offsets_from_counts(members.sum(axis=1, dtype=np.int64)).astype(np.int32)
    atoms = pa.ListArray.from_arrays(offsets, np.nonzero(members)[1].astype(np.int32))
    return {"formula": pa.array(formulas, pa.string()), "atoms": atoms}


@lru_cache(maxsize=65536)
def _formula(counts: tuple[int, ...], gained: tuple[tuple[str, int], ...]) -> str:
    formula = dict(zip(ELEMENTS, counts, strict=True))
    for symbol, count in gained:
        formula[symbol] = formula.get(symbol, 0) + count
    return format_formula({symbol: count for symbol, count in formula.items() if count})
