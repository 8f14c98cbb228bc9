"""A batch of molecules with their candidates: what every channel scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from atlas.query.options import RankOptions
from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.merging import merge_spectra
from atlas.spectra.peaks import Peaks, owners


@dataclass(frozen=True)
class Ions:
    """The spectra of each molecule, grouped by adduct, in molecule order.

    A spectrum with no stated adduct appears once for each adduct that it might be.
    """

    molecule: np.ndarray  # int64, a position in `Pools.molecule_ids`
    precursor_mz: np.ndarray  # float64
    neutral_mass: np.ndarray  # float64, the centre of the window, to compare with `search_mass`
    adduct: np.ndarray  # str, in its canonical spelling
    ion_type: np.ndarray  # str, the stored ion that serves the adduct
    polarity: np.ndarray  # int8
    charge: np.ndarray  # int8, unsigned
    guessed: np.ndarray  # bool, whether no spectrum stated this adduct
    measured: Peaks  # the single spectra as they were read, with linear intensities
    measured_offsets: np.ndarray  # ion `i` has `measured_offsets[i]:measured_offsets[i + 1]` of them

    @property
    def size(self) -> int:
        return len(self.molecule)

    @cached_property
    def peaks(self) -> Peaks:
        """One spectrum for each ion, cleaned and merged with the default settings: linear, with no precursor."""
        ceilings = (self.precursor_mz * self.charge)[owners(self.measured_offsets)]
        return merge_spectra(clean_peaks(self.measured, ceilings), self.measured_offsets)


@dataclass(frozen=True)
class Cohort:
    """The molecules of all the batches that share their options, for work that is cheaper done once."""

    molecule_ids: list[str]
    make_ions: Callable[[], Ions]
    options: RankOptions
    results: dict[str, Any] = field(default_factory=dict)  # by channel


@dataclass(frozen=True)
class Pools:
    """Three flat levels.

    A *structure* is a row of `structures`, which molecules may share.
    A *pair* is one molecule with one candidate; features have a value for each.
    A *match* is one pair with one of the molecule's ions that the candidate's mass explains: usually all of them.
    """

    molecule_ids: list[str]
    ions: Ions
    structures: pa.Table  # identity, tier, mass and source columns, and those that the channels asked for
    candidate_offsets: np.ndarray  # molecule `i` has the pairs `candidate_offsets[i]:candidate_offsets[i + 1]`
    candidate_rows: np.ndarray  # for each pair, its row of `structures`
    mass_error_ppm: np.ndarray  # for each pair, measured minus calculated; NaN where the precursor is rounded
    match_offsets: np.ndarray  # ion `i` has the matches `match_offsets[i]:match_offsets[i + 1]`
    match_pairs: np.ndarray  # for each match, its pair
    from_windows: bool  # false when the user listed the candidates
    cohort: Cohort
    first: int  # the place of the first molecule in the cohort, where the others follow it

    @property
    def options(self) -> RankOptions:
        return self.cohort.options

    @property
    def pair_count(self) -> int:
        return len(self.candidate_rows)

    @cached_property
    def pair_molecules(self) -> np.ndarray:
        return owners(self.candidate_offsets)

    @cached_property
    def match_ions(self) -> np.ndarray:
        return owners(self.match_offsets)

    @cached_property
    def match_rows(self) -> np.ndarray:
        """For each match, its row of `structures`."""
        return self.candidate_rows[self.match_pairs]

    def average(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """From a value (and a weight) for each match to a feature for each pair. NaN values are left out."""
        known = ~np.isnan(values)
        weights = known if weights is None else known * weights
        totals = np.bincount(self.match_pairs, np.where(known, values, 0) * weights, self.pair_count)
        with np.errstate(invalid="ignore"):
            return (totals / np.bincount(self.match_pairs, weights, self.pair_count)).astype(np.float32)
