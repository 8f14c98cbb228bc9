"""Learns which ion and loss formulas are common."""

import numpy as np

from atlas.chem.adducts import DEFAULT_ION_TYPES
from atlas.models.inputs import featurise
from atlas.models.ions import Vocabulary
from atlas.models.network import SERIES, Shape
from atlas.spectra.peaks import owners
from atlas.structures.fragments import ELEMENT_KEYS
from atlas.training.library import Library
from atlas.training.matching import match_peaks

_MOST_VIEWS = 20_000
_MOST_VOTE = 0.05  # from one view, so that a formula has to be met in many


def learn_vocabulary(library: Library, views: np.ndarray, shape: Shape, rng: np.random.Generator) -> Vocabulary:
    """The formulas of fragments that matched the most intensity in these views."""
    no_words = Vocabulary.empty()
    ions, losses, votes = [], [], []
    for view in rng.permutation(views)[:_MOST_VIEWS]:
        molecule = featurise(*library.graphs.molecule(library.view_molecules[view]), no_words)
        peaks = library.peaks.take(np.arange(*library.view_offsets[view : view + 2]))
        series = np.array(SERIES[DEFAULT_ION_TYPES[library.view_ion_types[view]]])
        peak, _, ion, closeness = match_peaks(peaks.mz, molecule.masses, series)
        weights, spectrum = np.sqrt(peaks.intensity), owners(peaks.offsets)
        weights /= np.bincount(spectrum, weights)[spectrum] * peaks.size
        # A peak that several formulas fit is shared among them.
        vote = np.bincount(ion, weights[peak] * closeness / np.maximum(np.bincount(peak, closeness)[peak], 1))
        met = np.flatnonzero(vote)
        ions.append(molecule.counts[met])
        losses.append(molecule.total - molecule.counts[met])
        votes.append(np.minimum(vote[met], _MOST_VOTE))

    def commonest(formulas: np.ndarray) -> np.ndarray:
        _, first, number = np.unique(formulas @ ELEMENT_KEYS, return_index=True, return_inverse=True)
        return formulas[first[np.argsort(-np.bincount(number, np.concatenate(votes)), kind="stable")[: shape.words]]]

    return Vocabulary.of(commonest(np.concatenate(ions)), commonest(np.concatenate(losses)), shape.proposed_words)
