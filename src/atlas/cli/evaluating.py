"""Commands that measure and explain a ranking."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from atlas.cli.options import AtlasFolder, Queries, also_taking, ranking_options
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
    if plot:
        from atlas.report.plots import plot_rank_at

        plot_rank_at(result).save(plot)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        Console(width=120).print(*describe_evaluation(result), sep="\n")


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


@app.command()
@also_taking(ranking_options)
def explain(
    folder: AtlasFolder,
    queries: Queries,
    output: Annotated[
        Path, Option("--output", "-o", help="An .html report, or one molecule's mirror plot as .png, .svg or .pdf.")
    ],
    molecule: Annotated[list[str] | None, Option(metavar="ID", help="Only this molecule. Repeatable.")] = None,
    top: Annotated[int, Option(help="Candidates to show for each molecule of a report.")] = 5,
    rank: Annotated[int, Option(help="The candidate to show in a mirror plot.")] = 1,
    **options: Any,
) -> None:
    """Show why each candidate ranks where it does, in one HTML file that works offline."""
    from atlas.formats.output import check_output
    from atlas.query.atlas import Atlas
    from atlas.report import explanation
    from atlas.report.html import HTML_SUFFIXES, write_report
    from atlas.report.mirror import plot_mirror
    from atlas.report.plots import PLOT_SUFFIXES

    is_plot = check_output(output, HTML_SUFFIXES + PLOT_SUFFIXES) in PLOT_SUFFIXES
    if is_plot and len(molecule or ()) != 1:
        raise AtlasError("A mirror plot shows one molecule. Name it with --molecule, or write an .html report.")
    shown = max(rank, 1) if is_plot else top
    explanations = explanation.explain(Atlas.open(folder), queries, molecules=molecule or (), top=shown, **options)
    if is_plot:
        plot_mirror(*explanations.values(), rank=rank).save(output)
    else:
        write_report(explanations, output, title=", ".join(path.name for path in queries[:3]))
    typer.echo(f"Wrote {output}.", err=True)


@app.command()
def benchmark(
    spectra: Annotated[Path, Argument(help="MassSpecGym.tsv, MSnLib.csv, or other labelled spectra with folds.")],
    candidates: Annotated[Path, Argument(help="The JSON map from each answer's SMILES to its candidates.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder for the candidates' atlas and the result.")],
    fold: Annotated[str, Option(help="The value of the file's fold column to rank.")] = "test",
    model: Annotated[Path | None, Option(help="What `atlas train` wrote, in place of the bundled model.")] = None,
    library: Annotated[Path | None, Option(help="Measured spectra for the library and analog channels.")] = None,
    channels: Annotated[str | None, Option(help="As for `atlas rank`.")] = None,
    workers: Annotated[int | None, Option(help="Processes that predict. By default, one a core.")] = None,
) -> None:
    """Run the MassSpecGym or MSnLib candidate-ranking task from its own files."""
    from rich.console import Console

    from atlas.evaluate.public_benchmarks import run_benchmark
    from atlas.report.evaluation import describe_evaluation

    result = run_benchmark(
        spectra, candidates, output, fold=fold, channels=channels, model=model, library=library, workers=workers
    )
    Console(width=120).print(*describe_evaluation(result), sep="\n")
