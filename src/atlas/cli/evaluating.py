"""Commands that measure and explain a ranking."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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
