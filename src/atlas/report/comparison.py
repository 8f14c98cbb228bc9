"""Measured peaks beside a candidate's predicted ones. All heights are square roots, with the base peak at 1."""

import math
from typing import NamedTuple

import numpy as np

from atlas.spectra.tolerance import Tolerance

_SEPARATING_PEAKS = 5  # for each of the two candidates
_FLOOR = 0.1  # added to heights, so that two faint peaks cannot differ much
_LEAST_EVIDENCE = 0.04


class Measured(NamedTuple):
    """A molecule's spectra of one adduct, cleaned and merged."""

    adduct: str
    precursor_mz: float
    spectra: int
    mz: list[float]
    height: list[float]


class Fragment(NamedTuple):
    mz: float
    height: float  # 0 for one that explains a measured peak but is too faint to be stored
    formula: str
    atoms: str  # a bit for each atom of the SMILES, the first atom lowest, in hexadecimal


_NO_FRAGMENT = Fragment(0, 0, "", "0")


class Comparison(NamedTuple):
    measured: int  # a position in the molecule's `measured`
    ion_type: str
    predictor: str
    fragments: list[Fragment]
    partners: list[int]  # for each measured peak, its fragment or -1

    def predicted_heights(self) -> np.ndarray:
        """At each measured peak."""
        return np.array([*(fragment.height for fragment in self.fragments), 0])[self.partners]


class Separation(NamedTuple):
    """An m/z at which one of two candidates comes clearly closer to the measured height, which may be 0."""

    measured: int
    mz: float
    formula: str
    favours_first: bool
    height: float
    first_height: float
    other_height: float


def compare_peaks(
    measured: Measured, mz: np.ndarray, height: np.ndarray, known: list[Fragment], tolerance: Tolerance
) -> tuple[list[Fragment], list[int]]:
    """The stored peaks, with formulas and atoms from the `known` ions, and each measured peak's partner."""
    measured_mz, known_mz = np.array(measured.mz), np.array([fragment.mz for fragment in known])
    fragments = [
        (known[ion] if ion >= 0 else _NO_FRAGMENT)._replace(mz=position, height=level)
        for position, level, ion in zip(
            rounded(mz, 4), rounded(height, 2), _nearest(mz, known_mz, tolerance), strict=True
        )
    ]
    partners = _nearest(measured_mz, mz, tolerance)
    for peak, ion in enumerate(_nearest(measured_mz, known_mz, tolerance)):
        if partners[peak] < 0 <= ion:
            partners[peak] = len(fragments)
            fragments.append(known[ion]._replace(height=0))
    return fragments, partners


def separating_peaks(measured: list[Measured], first: list[Comparison], other: list[Comparison]) -> list[Separation]:
    """The strongest for each side, by the log-likelihood ratio of Poisson counts with these heights."""
    others = {comparison.measured: comparison for comparison in other}
    weighed = []
    for comparison in (comparison for comparison in first if comparison.measured in others):
        spectrum = measured[comparison.measured]
        heights = dict(zip(spectrum.mz, spectrum.height, strict=True))
        sides = _by_position(spectrum, comparison), _by_position(spectrum, others[comparison.measured])
        for mz in sides[0] | sides[1]:
            ours, theirs = (side.get(mz, _NO_FRAGMENT) for side in sides)
            height, ratio = heights.get(mz, 0.0), (ours.height + _FLOOR) / (theirs.height + _FLOOR)
            evidence = (height + _FLOOR) * math.log(ratio) - (ours.height - theirs.height)
            if abs(evidence) > _LEAST_EVIDENCE:
                formula = (ours if ratio > 1 else theirs).formula
                entry = Separation(comparison.measured, mz, formula, evidence > 0, height, ours.height, theirs.height)
                weighed.append((-abs(evidence), entry))
    lists = ([entry for _, entry in sorted(weighed) if entry.favours_first == side] for side in (True, False))
    return [entry for entries in lists for entry in entries[:_SEPARATING_PEAKS]]


def _by_position(spectrum: Measured, comparison: Comparison) -> dict[float, Fragment]:
    """The fragments, each under the m/z of its measured peak if it has one."""
    fragments, partners = comparison.fragments, comparison.partners
    unmeasured = (fragments[place] for place in sorted(set(range(len(fragments))) - set(partners)))
    matched = {mz: fragments[place] for mz, place in zip(spectrum.mz, partners, strict=True) if place >= 0}
    return {round(fragment.mz, 3): fragment for fragment in unmeasured} | matched


def rounded(values: np.ndarray, decimals: int) -> list[float]:
    return values.astype(float).round(decimals).tolist()


def _nearest(mz: np.ndarray, others: np.ndarray, tolerance: Tolerance) -> list[int]:
    """For each m/z, the nearest of the others within the tolerance, or -1."""
    gaps = np.abs(mz[:, None] - np.append(others, np.inf))
    within = gaps.min(axis=1) <= np.maximum(tolerance.da, mz * tolerance.ppm * 1e-6)
    return np.where(within, gaps.argmin(axis=1), -1).tolist()
