"""Refitting the fusion on a user's labelled spectra."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.evaluate.metrics import place_answers
from atlas.formats.fold_pointers import is_fold, read_fold, sha256_of
from atlas.formats.tables import write_table
from atlas.models.folder import FUSION_WEIGHTS
from atlas.models.stacker import Stacker
from atlas.query.fusion import choose_channels, load_stacker, with_stand_ins
from atlas.query.options import RankOptions
from atlas.store.reader import Store
from atlas.training.calibration_queries import draw_queries, read_labelled
from atlas.training.stacker import ABSENT_SHARE, fit_stacker
from atlas.training.stacker_examples import Examples, collect_examples

RATIOS_FILE = "likelihood_ratios.csv"
LEAST_QUERIES = 30
_MOST_QUERIES, _MOST_PAIRS, _QUERIES_AT_ONCE = 4000, 1_000_000, 250
_FOLDS = 3
_PEAK_BANDS = {"1-5": (0, 6), "6-15": (6, 16), "16+": (16, np.inf)}
_MASS_BANDS = {"under 300": (0, 300), "300-450": (300, 450), "450+": (450, np.inf)}


class Calibration(NamedTuple):
    queries: int  # that were fitted on
    unanswerable: int  # queries left out: the answer is not among the candidates, or the resolution is low
    skipped: Counter[str]  # spectra left out, by reason
    seen: int  # queries whose molecule the models were trained on
    in_library: int  # queries that were also used with the library's other spectra of them
    mrr_before: float
    mrr_after: float  # cross-validated


def calibrate(
    store: Store,
    spectra: Path,
    output: Path,
    *,
    answers: Path | None = None,
    channels: Sequence[str] | None = None,
    ppm: float | None = None,
    absent_share: float = ABSENT_SHARE,
    seed: int = 0,
) -> Calibration:
    """Write a stacker and a table of likelihood ratios into the new folder `output`."""
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise AtlasError(f"{output} already holds something. Give a new folder.")
    if not 0 < absent_share < 1:
        raise AtlasError(f"The share of absent answers must lie between 0 and 1, and {absent_share} does not.")
    chosen, options, rng = choose_channels(store, channels), RankOptions(ppm=ppm), np.random.default_rng(seed)
    # A library made from these very spectra has no other measurement of them to offer.
    with_library = "library" in chosen and not _is_library_input(store, spectra)
    skipped: Counter[str] = Counter()
    queries = islice(draw_queries(read_labelled(spectra, answers, _MOST_QUERIES, rng), rng, skipped), _MOST_QUERIES)
    parts: list[Examples] = []
    drawn = 0
    while sum(len(part.is_answer) for part in parts) < _MOST_PAIRS and (
        some := list(islice(queries, _QUERIES_AT_ONCE))
    ):
        drawn += len(some)
        for hide in (True, False)[: 1 + with_library]:
            parts += collect_examples(store, some, chosen, options, hide=hide)

    usable = sum(int(np.sum(~part.facts["in_library"])) for part in parts)
    if usable < LEAST_QUERIES:
        raise AtlasError(
            f"Only {usable} of the {drawn} labelled molecules in {spectra} are among their candidates in this atlas, "
            f"and calibration needs {LEAST_QUERIES}. Give more spectra, or add their structures to the atlas."
        )
    examples, start = Examples.concatenate(parts), load_stacker(store)
    hidden = examples.select(~examples.facts["in_library"])
    after = cross_validate(examples, start)[~examples.facts["in_library"]]
    fit_stacker(examples, start, absent_share=absent_share, seed=seed).save(output / FUSION_WEIGHTS)
    write_table(likelihood_ratios(hidden), output / RATIOS_FILE)
    before, seen = reciprocal_ranks(hidden, start), int(hidden.facts["seen"].sum())
    return Calibration(
        usable,
        drawn - usable,
        skipped,
        seen,
        examples.evidence.size - usable,
        float(before.mean()),
        float(after.mean()),
    )


def reciprocal_ranks(examples: Examples, stacker: Stacker) -> np.ndarray:
    score = stacker.fuse(with_stand_ins(examples.evidence, stacker)).score
    return place_answers(score, examples.is_answer, examples.evidence.offsets).reciprocal_ranks()


def cross_validate(examples: Examples, start: Stacker) -> np.ndarray:
    """Each query's reciprocal rank under a stacker fitted without its formula."""
    folds = fold_numbers(examples)
    result = np.zeros(len(folds))
    for fold in np.unique(folds):
        stacker = fit_stacker(examples.select(folds != fold), start) if (folds != fold).any() else start
        result[folds == fold] = reciprocal_ranks(examples.select(folds == fold), stacker)
    return result


def fold_numbers(examples: Examples) -> np.ndarray:
    return np.unique(examples.facts["position"], return_inverse=True)[1] % _FOLDS


def likelihood_ratios(examples: Examples) -> pa.Table:
    """P(value >= threshold | true) over P(value >= threshold | decoy), by peak count and mass.

    Every query's decoys together weigh as much as its answer, so that a few huge pools do not make the table.
    """
    evidence, is_answer = examples.evidence, examples.is_answer
    weights = np.where(is_answer, 1, 1 / np.maximum(np.diff(evidence.offsets) - 1, 1)[evidence.molecules])
    peaks, mass = (examples.facts[name][evidence.molecules] for name in ("peaks", "mass"))
    rows = []
    for name, values in evidence.features.items():
        known = ~np.isnan(values)
        if not name.startswith(("predicted", "fragments")) or not name.endswith(("_score", "_explained")):
            continue
        if not known[is_answer].any():
            continue
        thresholds = np.unique(np.quantile(values[known & is_answer].astype(float), (0.25, 0.5, 0.75, 0.9)).round(2))
        for peak_band, (fewest, most) in _PEAK_BANDS.items():
            for mass_band, (lightest, heaviest) in _MASS_BANDS.items():
                inside = known & (fewest <= peaks) & (peaks < most) & (lightest <= mass) & (mass < heaviest)
                true, decoy = inside & is_answer, inside & ~is_answer
                for threshold in thresholds if true.any() and decoy.any() else ():
                    shares = [np.average(values[side] >= threshold, weights=weights[side]) for side in (true, decoy)]
                    ratio = round(shares[0] / shares[1], 2) if shares[1] else None
                    rows.append((name, peak_band, mass_band, true.sum(), threshold, *np.round(shares, 4), ratio))
    names = ("feature", "peaks", "mass", "queries", "threshold", "true_share", "decoy_share", "ratio")
    return pa.table({name: [row[place] for row in rows] for place, name in enumerate(names)})


def _is_library_input(store: Store, spectra: Path) -> bool:
    inputs = {
        file.sha256 for library in store.manifest.libraries for files in library.inputs.values() for file in files
    }
    files = (
        [spectra, read_fold(spectra, check_source=False).source] if is_fold(spectra) else [spectra, *spectra.rglob("*")]
    )
    return any(sha256_of(file) in inputs for file in files if file.is_file())
