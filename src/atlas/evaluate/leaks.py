"""Proof, from the source's own labels, that folds keep apart what their kind of split promises."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from atlas.evaluate.labels import Labels
from atlas.evaluate.matching import metric_keys
from atlas.evaluate.splits import HELD_OUT, SEARCH_KINDS, STRICT_ADDUCTS, differ, side_of


def find_leaks(labels: Labels, folds: dict[str, np.ndarray], kind: str) -> list[str]:
    """A line for each broken promise; none for a sound split."""
    shared_columns = {"inchikey14": "molecules"} | ({kind: f"{kind}s"} if kind in ("formula", "scaffold") else {})
    pairs = [
        (first, second)
        for first, second in combinations(folds, 2)
        if len(sides := {side_of(first, kind), side_of(second, kind)}) == 2 and None not in sides
    ]
    leaks: list[str] = []
    for column, noun in shared_columns.items():
        groups, names = labels.groups(column)
        for first, second in pairs:
            shared = np.intersect1d(groups[folds[first]], groups[folds[second]])
            leaks += _fault(f"{first} and {second} share {noun}", [names[group] for group in shared if group >= 0])
    leaks += _shared_tautomers(labels, folds, pairs)
    if kind in SEARCH_KINDS:
        leaks += _search_leaks(labels, folds, kind == "cross-energy")
    return leaks


def _fault(text: str, examples: list[object] | np.ndarray) -> list[str]:
    return [f"{text}: {len(examples)}, such as {examples[0]}"] if len(examples) else []


def _shared_tautomers(labels: Labels, folds: dict[str, np.ndarray], pairs: list[tuple[str, str]]) -> Iterator[str]:
    """Molecules that the InChIKey keeps apart but the metric does not. Only shared skeletons need the costly key."""
    skeletons, smiles, keys = labels.groups("skeleton")[0], labels["smiles"], labels["inchikey14"]
    for pair in pairs:
        first, second = (folds[name] for name in pair)
        suspects = np.setdiff1d(np.intersect1d(skeletons[first], skeletons[second]), [-1])
        first, second = (rows[np.isin(skeletons[rows], suspects)] for rows in (first, second))
        known = set(keys[first])
        in_first = set(metric_keys(smiles[first]).values()) - {None}
        others = metric_keys(smiles[row] for row in second if keys[row] not in known)
        shared = sorted(text for text, key in others.items() if key in in_first)
        yield from _fault(f"{pair[0]} and {pair[1]} share tautomers", list(shared))


def _search_leaks(labels: Labels, folds: dict[str, np.ndarray], cross_energy: bool) -> Iterator[str]:
    keys, digests, adducts = labels["inchikey14"], labels["peak_digest"], labels["adduct"]
    for polarity, adduct in STRICT_ADDUCTS.items():
        for name, rows in folds.items():
            if name.startswith(polarity):
                yield from _fault(f"{name} has rows that are not {adduct}", rows[adducts[rows] != adduct])
        library = folds.get(f"{polarity}_library", np.empty(0, np.int64))
        spectra_of: dict[str, list[tuple[int, frozenset[int]]]] = {}
        for row, energies in zip(library, labels.energies(library), strict=True):
            spectra_of.setdefault(keys[row], []).append((digests[row], energies))
        for name in (name for side in HELD_OUT if (name := f"{polarity}_{side}_queries") in folds):
            queries = folds[name]
            copied, at_same_energy = [], []
            for row, energies in zip(queries, labels.energies(queries), strict=True):
                own = spectra_of.get(keys[row], [])
                copied += [row] * any(digest == digests[row] for digest, _ in own)
                at_same_energy += [row] * (cross_energy and not all(differ(energies, other) for _, other in own))
            compounds, counts = np.unique(keys[queries].astype(str), return_counts=True)
            yield from _fault(f"{name} has compounds with several queries", compounds[counts > 1])
            yield from _fault(f"{name} has rows whose very spectrum is in the library", copied)
            yield from _fault(f"{name} has rows that the library may hold at the same energy", at_same_energy)
