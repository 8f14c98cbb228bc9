"""The kinds of split: which spectra go to which fold."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.evaluate.folds import group_positions
from atlas.evaluate.labels import Labels
from atlas.formats.columns import as_mask, note_problem

SEARCH_KINDS = ("search", "cross-energy")
KINDS = ("formula", "scaffold", *SEARCH_KINDS, "column")
STRICT_ADDUCTS = {"positive": "[M+H]+", "negative": "[M-H]-"}
HELD_OUT = ("validation", "test")

_HELD_OUT_SHARE = 0.10  # each of validation and test
_SEARCH_HELD_OUT_SHARE = 0.15


class Assignment(NamedTuple):
    folds: dict[str, np.ndarray]  # the rows of each fold, ascending
    problems: pa.Array  # for each row, why it is in no fold


def assign_folds(labels: Labels, kind: str, seed: int) -> Assignment:
    problems = labels.table["problem"].combine_chunks()
    if kind == "column":
        return _own_folds(labels, problems)
    if kind in SEARCH_KINDS:
        is_strict = as_mask(pc.is_in(labels.table["adduct"].combine_chunks(), pa.array(STRICT_ADDUCTS.values())))
        problems = note_problem(problems, ~is_strict, "the adduct is not [M+H]+ or [M-H]-")
        return Assignment(_search_folds(labels, as_mask(problems.is_null()), seed, kind == "cross-energy"), problems)

    usable = as_mask(problems.is_null())
    groups, names = labels.groups(kind)
    positions = np.append(group_positions(names, seed=seed), 1)[groups]
    if kind == "scaffold":  # benzene alone would fill a held-out fold
        molecules = np.unique(labels.groups("inchikey14")[0], return_index=True)[1]
        sizes = np.bincount(groups[molecules] + 1)
        positions[sizes[groups + 1] > max(len(molecules) * _HELD_OUT_SHARE / 5, 3)] = 1
    sides = _sides(positions, _HELD_OUT_SHARE)
    return Assignment({side: np.flatnonzero(usable & member) for side, member in sides.items()}, problems)


def side_of(fold: str, kind: str) -> str | None:
    """Folds of different sides share no molecule. A search library has no side: it holds the queries' molecules."""
    if kind not in SEARCH_KINDS:
        return fold
    return next((side for side in ("train", *HELD_OUT) if side in fold), None)


def _sides(positions: np.ndarray, share: float) -> dict[str, np.ndarray]:
    return {
        "train": positions >= 2 * share,
        "validation": (positions >= share) & (positions < 2 * share),
        "test": positions < share,
    }


def _own_folds(labels: Labels, problems: pa.Array) -> Assignment:
    groups, names = labels.groups("fold")
    problems = note_problem(problems, groups < 0, "no value in a 'fold' column")
    # The values become file names, and `Test` is the fold that `test` is.
    file_names = np.array([*(re.sub(r"\W+", "_", name.lower())[:100] for name in names), ""])[groups]
    usable = as_mask(problems.is_null())
    folds = {str(name): np.flatnonzero(usable & (file_names == name)) for name in np.unique(file_names[usable])}
    return Assignment(folds, problems)


def _search_folds(labels: Labels, usable: np.ndarray, seed: int, cross_energy: bool) -> dict[str, np.ndarray]:
    """A molecule takes the same side in both polarities, so one model can be trained for both."""
    skeletons, names = labels.groups("skeleton")
    sides = _sides(np.append(group_positions(names, seed=seed), 1)[skeletons], _SEARCH_HELD_OUT_SHARE)
    folds = {"train": np.flatnonzero(usable & sides["train"])}
    for polarity, adduct in STRICT_ADDUCTS.items():
        in_library = usable & (labels["adduct"] == adduct)
        if not in_library.any():
            continue
        folds |= {f"{polarity}_{side}": np.flatnonzero(in_library & member) for side, member in sides.items()}
        for side in HELD_OUT:
            queries, withdrawn = _draw_queries(labels, folds[f"{polarity}_{side}"], seed, cross_energy)
            folds[f"{polarity}_{side}_queries"] = queries
            in_library[withdrawn] = False
        folds[f"{polarity}_library"] = np.flatnonzero(in_library)
    return folds


def _draw_queries(labels: Labels, rows: np.ndarray, seed: int, cross_energy: bool) -> tuple[np.ndarray, list[int]]:
    """One query for each compound that would still have a match, and the rows that must leave the library."""
    keys, digests = labels["inchikey14"][rows], labels["peak_digest"][rows]
    energies = labels.energies(rows)
    spectra_of: dict[str, list[int]] = {}
    for spectrum in np.argsort(group_positions(map(str, digests), seed=seed), kind="stable"):
        spectra_of.setdefault(keys[spectrum], []).append(spectrum)

    def may_match(query: int, other: int) -> bool:
        return digests[query] != digests[other] and (not cross_energy or differ(energies[query], energies[other]))

    queries, withdrawn = [], []
    for spectra in spectra_of.values():
        query = next((query for query in spectra if any(may_match(query, other) for other in spectra)), None)
        if query is not None:
            queries.append(query)
            withdrawn += [rows[other] for other in spectra if not may_match(query, other)]
    return np.sort(rows[queries]), withdrawn


def differ(energies: frozenset[int], others: frozenset[int]) -> bool:
    """Whether two spectra are known to share no collision energy."""
    return bool(energies and others) and energies.isdisjoint(others)
