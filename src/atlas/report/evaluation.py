"""Evaluations and splits as text."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from atlas.evaluate.outcomes import HEADLINE_RANKS
from atlas.evaluate.split_folder import LEFT_OUT, SplitManifest
from atlas.report.terminal import plain_table

_MEASURES = {"mrr": "MRR@25"} | {f"rank_at_{k}": f"Rank@{k}" for k in HEADLINE_RANKS}


def describe_evaluation(result: dict[str, Any]) -> Iterator[RenderableType]:
    """The parts of the printed report, from what `evaluate_ranking` returns."""
    yield from _describe("Per query" if "voting" in result else f"Per {result['unit']}", result)
    if voting := result.get("voting"):
        yield from _describe("By voting per molecule", voting)
    for column, groups in result.get("by", {}).items():
        rows = [
            [label, group["queries"], f"{group['mrr']:.3f}", _interval(group["mrr_interval"])]
            + [f"{share:.3f}" for share in (group["chance"]["mrr"], group["rank_at"]["1"], group["rank_at"]["10"])]
            + [f"{group['in_pool']:.1%}"]
            for label, group in groups.items()
        ]
        yield plain_table([column, "Queries", "MRR@25", "95%", "Chance", "Rank@1", "Rank@10", "In pool"], rows)
    if other := result.get("against"):
        rows = [
            [label, _value(result, name), _value(other, name), f"{gain['mean']:+.3f}", _interval(gain["interval"])]
            for (name, label), gain in zip(_MEASURES.items(), other["difference"].values(), strict=True)
        ]
        yield Text(f"Against the other ranking: better on {other['wins']} queries, worse on {other['losses']}")
        yield plain_table(["", "This", "Other", "Difference", "95%"], rows)
    for note in result["notes"]:
        yield Text(note)


def describe_split(manifest: SplitManifest) -> Iterator[RenderableType]:
    yield Text(f"{manifest.source_rows} spectra, split by {manifest.kind} with seed {manifest.seed}")
    rows = [(name, size.spectra, size.molecules) for name, size in manifest.folds.items()]
    yield plain_table(["Fold", "Spectra", "Molecules"], rows)
    if manifest.left_out:
        yield plain_table([f"Left out (see {LEFT_OUT})", "Spectra"], list(manifest.left_out.items())[:10])
    if empty := [name for name, size in manifest.folds.items() if not size.spectra]:
        yield Text(f"Warning: too few compounds qualify, so these folds are empty: {', '.join(empty)}")
    for leak in manifest.leaks:
        yield Text(f"Warning: {leak}")


def _describe(title: str, figures: dict[str, Any]) -> Iterator[RenderableType]:
    yield Text(
        f"{title}: {figures['queries']} queries; answer in the pool for {figures['in_pool']:.1%}; "
        f"median pool {figures['median_pool']:g}"
    )
    chance = figures["chance"]
    rows = [
        [label, _value(figures, name), _interval(figures[f"{name}_interval"]), _value(chance, name)]
        for name, label in _MEASURES.items()
    ]
    if figures["mean_rank"] is not None:
        spread = "" if figures["rank_sd"] is None else f" ± {figures['rank_sd']:.1f}"
        rows.append(
            ["Mean rank ± SD, if in pool", f"{figures['mean_rank']:.1f}{spread}", "", f"{chance['mean_rank']:.1f}"]
        )
        rows.append(["Median rank, if in pool", f"{figures['median_rank']:.1f}", "", f"{chance['median_rank']:.1f}"])
    yield plain_table(["", "Ranking", "95%", "Chance"], rows)


def _value(figures: dict[str, Any], name: str) -> str:
    return f"{figures['mrr'] if name == 'mrr' else figures['rank_at'][name.removeprefix('rank_at_')]:.3f}"


def _interval(ends: tuple[float, float]) -> str:
    return f"{ends[0]:.3f} to {ends[1]:.3f}"
