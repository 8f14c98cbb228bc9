"""Commands that measure and explain a ranking."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from atlas.errors import AtlasError

app = typer.Typer()


@app.command()
def evaluate(
    ranked: Annotated[Path, Argument(help="Any tool's table of ids, SMILES and scores or ranks; or a submission.")],
    answers: Annotated[Path, Argument(help="A table of molecule_id or spectrum_id, and smiles.")],
    by: Annotated[list[str] | None, Option(help="Also group by this column of either table. Repeatable.")] = None,
    against: Annotated[Path | None, Option(help="A second ranking, to compare query by query.")] = None,
    score: Annotated[str | None, Option(help="Order RANKED by this column instead of its score.")] = None,
    ascending: Annotated[bool, Option("--ascending", help="Lower scores are better.")] = False,
    plot: Annotated[Path | None, Option(help="Write a Rank@K plot: .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Measure a ranking against the answers: MRR@25 and Rank@K, beside chance."""
    from rich.console import Console

    from atlas.evaluate.summary import evaluate_ranking
    from atlas.report.evaluation import describe_evaluation

    result = evaluate_ranking(ranked, answers, by=by or (), against=against, score_column=score, ascending=ascending)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        Console(width=120).print(*describe_evaluation(result), sep="\n")
    if plot:
        from atlas.report.plots import plot_rank_at

        plot_rank_at(result).save(plot)


@app.command()
def split(
    spectra: Annotated[Path, Argument(help="A file of labelled spectra; with --verify, a split's folder.")],
    output: Annotated[Path | None, Option("--output", "-o", help="A new folder for the split.")] = None,
    kind: Annotated[
        str,
        Option(
            help="formula (80/10/10), scaffold (80/10/10), search or cross-energy (70/15/15 by molecule, with "
            "queries and their library), or column (the file's own folds)."
        ),
    ] = "formula",
    seed: int = 0,
    verify: Annotated[bool, Option("--verify", help="Check a split's files and prove its folds disjoint.")] = False,
) -> None:
    """Freeze a split of labelled spectra, or verify one. Any command takes a fold in place of spectra."""
    from rich.console import Console

    from atlas.evaluate.split_folder import verify_split, write_split
    from atlas.report.evaluation import describe_split

    if verify == (output is not None):
        raise AtlasError("Give `atlas split SPECTRA -o DIR` to make a split, or `atlas split DIR --verify`.")
    manifest = write_split(spectra, output, kind=kind, seed=seed) if output else verify_split(spectra)
    Console(width=120).print(*describe_split(manifest), sep="\n")
    if verify:
        print(f"{spectra} is sound: its files and source are unchanged, and its folds are disjoint.")
