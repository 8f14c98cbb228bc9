"""Held-out molecules, ranked among their isomers as `atlas rank` would."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.evaluate.metrics import place_answers, place_by_chance
from atlas.models.predictor import Predictor
from atlas.spectra.likelihood import match_likelihood
from atlas.spectra.merging import merge_spectra
from atlas.spectra.peaks import Peaks, offsets_from_counts, owners
from atlas.training.isomers import Isomers
from atlas.training.library import Library

_FEWEST_DECOYS, _MOST_DECOYS = 4, 40
_SPECTRA_PER_QUERY = 3

Comparison = Callable[[Peaks, Peaks, np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # as `match_likelihood`


def _likelihood(*arguments: Any) -> np.ndarray:
    return match_likelihood(*arguments).score


@dataclass(frozen=True)
class Validation:
    """A query is a few spectra of one molecule, adduct and source. Its pool starts with the answer."""

    library: Library
    isomers: Isomers
    spectra: np.ndarray  # the first of each query
    peaks: Peaks
    pools: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, library: Library, isomers: Isomers, views: np.ndarray, *, most: int) -> "Validation | None":
        """None if no view has isomers enough. A molecule of the first structure file meets only that file's."""
        rng = np.random.default_rng(1)
        queries, pools = [], []
        for view in rng.permutation(views):
            molecule = library.view_molecules[view]
            decoys = isomers.of(molecule)
            if isomers.in_first_file[molecule]:
                decoys = decoys[isomers.in_first_file[decoys]]
            if len(decoys) < _FEWEST_DECOYS:
                continue
            spectra = rng.permutation(np.arange(*library.view_offsets[view : view + 2]))
            for label in (library.sources, library.adducts):
                spectra = spectra[label[spectra] == label[spectra[0]]]
            queries.append(spectra[:_SPECTRA_PER_QUERY])
            # Molecules of one formula draw much the same decoys, which are then predicted once.
            pools.append(np.append(molecule, np.sort(decoys)[:_MOST_DECOYS]))
            if len(queries) == most:
                break
        if not queries:
            return None
        query_offsets, offsets = (offsets_from_counts(np.array([*map(len, runs)])) for runs in (queries, pools))
        spectra = np.concatenate(queries)
        peaks = merge_spectra(library.peaks.take(spectra), query_offsets)
        return cls(library, isomers, spectra[query_offsets[:-1]], peaks, np.concatenate(pools), offsets)

    @property
    def molecules(self) -> np.ndarray:
        return self.library.molecules[self.spectra]

    def chance(self) -> np.ndarray:
        return place_by_chance(self._is_answer, self.offsets).reciprocal_ranks()

    def reciprocal_ranks(self, predictor: Predictor, compare: Comparison = _likelihood) -> np.ndarray:
        scores = np.zeros(len(self.pools), np.float32)
        query_of = owners(self.offsets)
        for kind, ion_type in enumerate(DEFAULT_ION_TYPES):
            pairs = np.flatnonzero(self.library.ion_types[self.spectra[query_of]] == kind)
            structures, first, rows = np.unique(self.pools[pairs], return_index=True, return_inverse=True)
            predicted = predictor.predict(self.isomers.graphs.take(structures), ion_types=[ion_type])[ion_type]
            precursors = parse_adduct(ion_type).mz(self.library.masses[self.molecules[query_of[pairs[first]]]])
            row_offsets = np.searchsorted(pairs, self.offsets)
            scores[pairs] = compare(self.peaks, predicted, precursors, rows, row_offsets)
        return place_answers(scores, self._is_answer, self.offsets).reciprocal_ranks()

    @property
    def _is_answer(self) -> np.ndarray:
        return np.isin(np.arange(len(self.pools)), self.offsets[:-1])
