"""Ways to fuse, and choices of channels, cross-validated on the library folds of `fusion_folds.py`."""

import numpy as np
import pandas as pd
from accuracy import change, print_table

from atlas.evaluate.metrics import place_answers
from atlas.models.segments import ranks_within, segment_max
from atlas.models.stacker import Stacker
from atlas.query.channels.prior import LATER_TIER_WEIGHT
from atlas.training.calibration import fold_numbers
from atlas.training.stacker import IN_LIBRARY_SHARE, fit_stacker

SPECTRAL = ("predicted", "fingerprint", "analog", "library")
DEFAULTS = (*SPECTRAL, "family", "prior")
LARGE_POOL = 20
BINS = 10
REMOVED_SHARE = 0.4


def calibration_error(confidence, right):
    """The gap between confidence and accuracy, averaged over ten equal ranges of confidence by their counts."""
    return np.abs(np.bincount((confidence * BINS).astype(int), confidence - right)).sum() / len(right)


def precision_curve(confidence, right):
    counts = np.arange(1, len(right) + 1)
    return counts / len(right), right[np.argsort(-confidence, kind="stable")].cumsum() / counts


def controls(evidence, stacker):
    """The scores that see no peaks: by `family` and `prior`, and the same with library members first."""
    score = stacker.fuse(evidence.only(["family", "prior"])).score
    return {"No peaks": score, "No peaks, members first": 100 * evidence.features["library_member"] + score}


def rank_average(evidence):
    """The mean rank by each channel's main score. Without evidence, a candidate shares the last place."""
    names = [f"{channel}_score" for channel in DEFAULTS if channel != "prior"]
    return -sum(ranks_within(np.nan_to_num(evidence.features[name], nan=-1e9), evidence.molecules) for name in names)


def ratio_product(fitting, evidence):
    """Each channel's main score as a likelihood ratio of its own, from histograms, taken as independent."""

    def values(evidence, name):
        own = evidence.features[name]
        gap = own if name == "library_score" else own - segment_max(own, evidence.offsets)[evidence.molecules]
        return np.nan_to_num(gap, nan=-1e9)

    molecules, in_library = fitting.evidence.molecules, fitting.facts["in_library"]
    weights = np.where(in_library, IN_LIBRARY_SHARE / in_library.sum(), (1 - IN_LIBRARY_SHARE) / (~in_library).sum())
    weights = (weights * len(weights))[molecules] / np.where(
        fitting.is_answer, 1, np.diff(fitting.evidence.offsets)[molecules]
    )
    total = 0
    for name in (*(f"{channel}_score" for channel in DEFAULTS if channel != "prior"), "prior_mass_error"):
        seen = values(fitting.evidence, name)
        edges = np.unique(np.quantile(seen[seen > -1e9], np.linspace(0, 1, 21)))
        true, decoy = (
            np.bincount(np.digitize(seen[side], edges), weights[side], len(edges) + 1) + 1
            for side in (fitting.is_answer, ~fitting.is_answer)
        )
        ratios, asked = np.log(true / true.sum() * decoy.sum() / decoy), values(evidence, name)
        total = total + np.where(asked > -1e9, np.interp(asked, edges, ratios[1:]), ratios[0])
    return total


def outcomes(fitting, asked):
    """A row for each query that was asked: its facts, and its reciprocal rank under each way of scoring."""
    stacker, evidence = fit_stacker(fitting, Stacker({})), asked.evidence
    choices = {"Stacker": DEFAULTS, "With `fragments`": (*DEFAULTS, "fragments")}
    choices |= {f"`{channel}` alone": [channel] for channel in (*DEFAULTS, "fragments")}
    choices |= {f"Without `{channel}`": [other for other in DEFAULTS if other != channel] for channel in DEFAULTS}
    scores = {name: stacker.fuse(evidence.only(channels)).score for name, channels in choices.items()}
    scores["Rank averaging"], scores["Product of likelihood ratios"] = (
        rank_average(evidence),
        ratio_product(fitting, evidence),
    )
    scores |= controls(evidence, stacker)
    ranks = {
        name: place_answers(score, asked.is_answer, evidence.offsets).reciprocal_ranks()
        for name, score in scores.items()
    }
    confidences = {}
    for name, kept in (("whole", np.ones_like(asked.is_answer)), ("robbed", ~asked.is_answer)):
        confidences[name] = np.zeros(evidence.size)
        confidences[name][segment_max(1.0 * kept, evidence.offsets) > 0] = stacker.fuse(
            evidence.only(DEFAULTS).select(kept)
        ).confidence
    right = place_answers(scores["Stacker"], asked.is_answer, evidence.offsets).hit_rates(1)[:, 0]
    return pd.DataFrame(asked.facts | ranks | confidences | {"right": right, "pool": np.diff(evidence.offsets)}), list(
        ranks
    )


def compare(examples):
    folds, both = fold_numbers(examples), examples.facts["both_tiers"]
    parts = [
        outcomes(
            examples.select((folds != fold) & ~both), examples.select((folds == fold) & ~examples.facts["own_lab"])
        )
        for fold in np.unique(folds)
    ]
    results = pd.concat(frame for frame, _ in parts)
    single = results[~results.both_tiers]
    strangers, large = single[~single.in_library], single[single.in_first_tier & (single.pool >= LARGE_POOL)]
    groups = {
        "Natural products": strangers[strangers.in_first_tier],
        "In large pools": large[~large.in_library],
        "Isolated": strangers[strangers.isolated],
        "PubChem": strangers[~strangers.in_first_tier],
        "In the library, large pools": large[large.in_library],
    }
    rows = [
        [
            name,
            *(f"{group[name].mean():.3f}" for group in groups.values()),
            change(strangers[name], strangers["Stacker"]),
        ]
        for name in parts[0][1]
    ]
    headers = ["", *(f"{name} ({len(group)})" for name, group in groups.items()), "Against the stacker, all new"]
    print_table("Library folds, other laboratories: MRR@25", headers, rows)
    random = np.random.default_rng(0)
    known = single[single.in_library].sample(
        round(len(strangers) * IN_LIBRARY_SHARE / (1 - IN_LIBRARY_SHARE)), random_state=random
    )
    single = pd.concat([strangers, known], ignore_index=True)
    removed = random.random(len(single)) < REMOVED_SHARE
    rows = [
        [label, f"{calibration_error(confidence, right):.3f}", f"{confidence.mean():.3f}", f"{right.mean():.3f}"]
        for label, confidence, right in (
            ("All answers", single.whole, single.right),
            (
                f"{REMOVED_SHARE:.0%} of answers removed",
                single.whole.mask(removed, single.robbed),
                single.right * ~removed,
            ),
        )
    ]
    print_table(
        "Library folds: confidence in rank 1", ["", "Calibration error", "Mean confidence", "Right at rank 1"], rows
    )
    means = results[~results.in_library & ~results.in_first_tier].groupby("both_tiers")["Stacker"].mean()
    title = f"Answers that only the second tier has, at weight {LATER_TIER_WEIGHT}"
    print_table(title, ["That tier alone", "Both tiers"], [[f"{means[False]:.3f}", f"{means[True]:.3f}"]])
