"""What each channel adds on `natural`, what a second tier costs, and how far the confidence can be believed.

    atlas build DATA/structures/natural_products.parquet --library DATA/library.parquet -o natural
    atlas add natural DATA/structures/pubchem_subset.parquet
    python benchmarks/ablation.py --data DATA --natural natural --plot precision.png

All but the second-tier table use the first tier alone.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from accuracy import change, print_table, read_benchmark
from fusion_comparison import REMOVED_SHARE, calibration_error, controls, precision_curve

from atlas import Atlas
from atlas.evaluate.matching import mark_answers
from atlas.evaluate.metrics import place_answers
from atlas.models.evidence import Evidence
from atlas.query.fusion import candidate_columns, choose_channels, gather_evidence, load_stacker
from atlas.query.options import RankOptions
from atlas.query.pooling import iter_pools
from atlas.report.plots import BLUE, ORANGE, Plot

DRAWS = 5


def gather(store, spectra, answers, channels, tiers, stacker=None):
    """The molecule ids, their evidence, and whether each candidate is the answer."""
    ids, parts, smiles = [], [], []
    for pools in iter_pools(store, spectra, partial(candidate_columns, store, channels), RankOptions(tiers=tiers)):
        ids += pools.molecule_ids
        parts.append(gather_evidence(store, pools, channels, stacker))
        smiles += pools.structures["smiles"].take(pools.candidate_rows).chunks
    evidence = Evidence.concatenate(parts)
    return ids, evidence, mark_answers(pa.concat_arrays(smiles), evidence.offsets, answers["smiles"][ids].tolist())


def reciprocal_ranks(gathered, score, answers):
    ids, evidence, is_answer = gathered
    values = place_answers(score, is_answer, evidence.offsets).reciprocal_ranks()
    return pd.Series(values, ids).reindex(answers.index, fill_value=0)


def report_channels(gathered, shortlisted, defaults, stacker, answers):
    evidence = gathered[1]
    choices = {"Default": defaults}
    choices |= {f"`{channel}` alone": [channel] for channel in (*defaults, "fragments")}
    choices |= {f"Without `{channel}`": [other for other in defaults if other != channel] for channel in defaults}
    scores = {name: stacker.fuse(evidence.only(channels)).score for name, channels in choices.items()}
    scores |= {"With `fragments`": stacker.fuse(shortlisted).score} | controls(evidence, stacker)
    results = pd.DataFrame({name: reciprocal_ranks(gathered, score, answers) for name, score in scores.items()})
    for novelty, group in results.groupby(answers["novelty"]):
        rows = [
            [
                name,
                f"{values.mean():.3f}",
                *(change(values, group[other]) * (name != other) for other in ("Default", "No peaks")),
            ]
            for name, values in group.items()
        ]
        print_table(f"natural, {novelty} ({len(group)})", ["", "MRR@25", "Against default", "Against no peaks"], rows)
    return results["Default"]


def report_confidence(gathered, defaults, stacker, plot_path):
    _, evidence, is_answer = gathered
    random, plot, rows = np.random.default_rng(0), Plot((6.4, 4.2), layout="constrained"), []
    axes = plot.subplots()
    for label, share, colour in (
        ("All answers", 0, BLUE),
        (f"{REMOVED_SHARE:.0%} of answers removed", REMOVED_SHARE, ORANGE),
    ):
        draws = []
        for _ in range(DRAWS if share else 1):
            kept = ~(is_answer & (random.permutation(evidence.size) < share * evidence.size)[evidence.molecules])
            rest = evidence.only(defaults).select(kept)
            fused = stacker.fuse(rest)
            draws.append(
                (fused.confidence, place_answers(fused.score, is_answer[kept], rest.offsets).hit_rates(1)[:, 0])
            )
        confidence, right = map(np.concatenate, zip(*draws, strict=True))
        answered, precision = precision_curve(confidence, right)
        figures = [np.mean([calibration_error(*draw) for draw in draws]), confidence.mean(), right.mean()]
        rows.append([label, *(f"{value:.3f}" for value in [*figures, *np.interp((0.25, 0.5), answered, precision)])])
        axes.plot(answered[answered >= 0.02], precision[answered >= 0.02], color=colour, label=label)
    headers = [
        "",
        "Calibration error",
        "Mean confidence",
        "Right at rank 1",
        "In the surest quarter",
        "In the surest half",
    ]
    print_table("natural: confidence in rank 1", headers, rows)
    axes.set(
        xlabel="Share of molecules answered, surest first", ylabel="Share right at rank 1", xlim=(0, 1), ylim=(0, 1.02)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    if plot_path:
        plot.save(plot_path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds benchmarks/")
    parser.add_argument("--natural", type=Path, required=True, help="an atlas of the natural products and the library")
    parser.add_argument("--fusion", type=Path, help="a stacker other than the atlas's own")
    parser.add_argument("--plot", type=Path, help="where to draw precision against the share answered")
    arguments = parser.parse_args()
    store = Atlas.open(arguments.natural).store
    spectra, answers = read_benchmark(arguments.data / "benchmarks" / "natural")
    stacker, defaults = load_stacker(store, arguments.fusion), choose_channels(store, None)
    tiers = [tier.name for tier in store.manifest.tiers]

    gathered = gather(store, spectra, answers, (*defaults, "fragments"), tiers[:1])
    shortlisted = gather(store, spectra, answers, (*defaults, "fragments"), tiers[:1], stacker)[1]
    alone = report_channels(gathered, shortlisted, defaults, stacker, answers)
    report_confidence(gathered, defaults, stacker, arguments.plot)
    if len(tiers) > 1:
        gathered = gather(store, spectra, answers, defaults, tiers)
        together = reciprocal_ranks(gathered, stacker.fuse(gathered[1]).score, answers)
        rows = [
            [novelty, f"{alone[ids].mean():.3f}", f"{together[ids].mean():.3f}", change(together[ids], alone[ids])]
            for novelty, ids in [*answers.groupby("novelty").groups.items(), ("all", answers.index)]
        ]
        print_table("natural with later tiers: MRR@25", ["", tiers[0], "All tiers", "Change"], rows)


if __name__ == "__main__":
    main()
