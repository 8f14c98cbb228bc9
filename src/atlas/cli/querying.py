"""Commands that read an atlas."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from atlas.cli.options import AtlasFolder, FragmentTolerance, IonMode, Queries, Tiers, also_taking, ranking_options
from atlas.errors import AtlasError

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()

Output = Annotated[
    Path | None, Option("--output", "-o", help="A .parquet, .csv or .tsv file. Without it, the result is printed.")
]

_PRINTED_ROWS = 40


@app.command()
@also_taking(ranking_options)
def rank(
    folder: AtlasFolder,
    queries: Queries,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .parquet, .csv, .tsv or .mztab file. Without it, a summary.")
    ] = None,
    submission: Annotated[Path | None, Option(help="Also write the competition's submission.csv.")] = None,
    top: Annotated[int | None, Option(help="Keep this many candidates a molecule.  [default: all]")] = None,
    **options: Any,
) -> None:
    """Rank each molecule's candidate structures by its spectra."""
    import pyarrow.compute as pc

    from atlas.formats.submission import write_submission
    from atlas.formats.tables import OUTPUT_SUFFIXES, write_table
    from atlas.query.atlas import Atlas

    inputs = [*queries, options["candidates"], options["bit_probabilities"]]
    _check_output(output, inputs, folder, OUTPUT_SUFFIXES)
    _check_output(submission, [*inputs, output], folder, (".csv",))
    ranked = Atlas.open(folder).rank(queries, top=top, **options)
    if output:
        write_table(ranked, output)
    if submission:
        write_submission(ranked, submission)
    firsts = ranked.filter(pc.equal(ranked["rank"], 1))
    if not output and not submission and len(firsts):
        _show(firsts.select(["molecule_id", "name", "formula", "adduct", "smiles", "confidence"]))
    pairs, molecules = pc.count(ranked["rank"]).as_py(), len(ranked["molecule_id"].unique())
    typer.echo(f"Ranked {pairs:,} candidates for {len(firsts):,} of {molecules:,} molecules.", err=True)


@app.command()
def search(
    folder: AtlasFolder,
    queries: Queries,
    output: Output = None,
    k: Annotated[int, Option("-k", help="Hits a spectrum.")] = 10,
    mode: Annotated[str, Option(help="open, neutral-loss, hybrid, or identity (within --ppm).")] = "open",
    against: Annotated[str, Option(help="predicted, library, or another predictor's key.")] = "predicted",
    exact: Annotated[bool, Option("--exact", help="Score every spectrum, not a shortlist.")] = False,
    mass_range: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Only structures of these neutral masses.")
    ] = None,
    ppm: Annotated[float, Option(help="Of the precursor, in identity mode.")] = 10.0,
    fragment_tolerance: FragmentTolerance = None,
    ion_mode: IonMode = None,
    tiers: Tiers = None,
) -> None:
    """Find the stored spectra most like each measured one, whatever their mass."""
    from atlas.query.atlas import Atlas

    _check_output(output, queries, folder)
    spelled: Any = mode.lower().replace("-", "_")
    hits = Atlas.open(folder).search(
        queries,
        k=k,
        mode=spelled,
        against=against,
        exact=exact,
        mass_range=mass_range,
        ppm=ppm,
        fragment_tolerance_da=fragment_tolerance,
        tiers=tiers,
        ion_mode=ion_mode,
    )
    _deliver(hits if output else hits.select(["spectrum_id", "rank", "name", "smiles", "score"]), output)


@app.command()
def similar(
    folder: AtlasFolder,
    structures: Annotated[list[str], Argument(help="SMILES, InChIKeys or identifiers.")],
    output: Output = None,
    k: Annotated[int, Option("-k", help="Hits a structure.")] = 10,
    tiers: Tiers = None,
) -> None:
    """Find the nearest structures by fingerprint."""
    from atlas.query.atlas import Atlas

    _check_output(output, [], folder)
    hits = Atlas.open(folder).similar(structures, k=k, tiers=tiers)
    _deliver(hits if output else hits.select(["query", "rank", "name", "smiles", "tanimoto"]), output)


@app.command()
def sql(
    folder: AtlasFolder,
    query: Annotated[str, Argument(help="DuckDB SQL, or - to read it from standard input.")],
    output: Output = None,
) -> None:
    """Run SQL on the views structures, spectra, peaks, library, shared and rejected."""
    from atlas.query.atlas import Atlas

    _check_output(output, [], folder)
    _deliver(Atlas.open(folder).sql(sys.stdin.read() if query == "-" else query), output)


@app.command()
def stage(
    folder: AtlasFolder,
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    dataset: Annotated[str, Option(help="The Kaggle dataset's id, as USER/NAME.")],
    fusion: Annotated[Path | None, Option(exists=True, help="What `atlas calibrate` wrote, for the notebook.")] = None,
    download: Annotated[bool, Option(help="Fetch FAISS, RDKit and the like for Kaggle's Pythons.")] = True,
) -> None:
    """Stage an atlas and its wheels for upload as a Kaggle dataset."""
    import shlex

    from atlas.query.fusion import stacker_file
    from atlas.store.kaggle import stage as stage_dataset
    from atlas.store.reader import Store

    store = Store.open(folder)
    stage_dataset(store, output, dataset, fit=stacker_file(store, fusion) if fusion else None, download=download)
    typer.echo(f"Upload it with: kaggle datasets create --dir-mode zip -p {shlex.quote(str(output))}")


def _check_output(
    path: Path | None, taken: Sequence[Path | None], folder: Path, suffixes: tuple[str, ...] = ()
) -> None:
    from atlas.formats.output import check_output
    from atlas.formats.tabular import TABLE_SUFFIXES

    if path:
        check_output(path, suffixes or TABLE_SUFFIXES)
        target = path.resolve()
        if target in {other.resolve() for other in taken if other} or target.is_relative_to(folder.resolve()):
            raise AtlasError(f"{path} is an input, another output or inside the atlas. Choose another path.")


def _deliver(table: "pa.Table", output: Path | None) -> None:
    from atlas.formats.tables import write_table

    if output:
        write_table(table, output)
        typer.echo(f"Wrote {len(table):,} rows to {output}.", err=True)
    elif table.num_columns:
        _show(table)


def _show(table: "pa.Table") -> None:
    """The first rows on a terminal; all of them, as CSV, into a pipe."""
    import pyarrow as pa

    from atlas.formats.output import guard_cells

    cells = pa.table([guard_cells(column) for column in table.columns], table.column_names)
    if not sys.stdout.isatty():
        from pyarrow import csv

        return csv.write_csv(cells, sys.stdout.buffer)
    from rich.console import Console

    from atlas.report.terminal import plain_table

    columns = [column.to_pylist() for column in cells.slice(0, _PRINTED_ROWS).columns]
    rows = [[_cell(value) for value in row] for row in zip(*columns, strict=True)]
    Console().print(plain_table(table.column_names, rows, text_columns=table.num_columns))
    if len(table) > _PRINTED_ROWS:
        typer.echo(f"The first {_PRINTED_ROWS} of {len(table):,} rows. Use -o to write them all.")


def _cell(value: object) -> object:
    return "" if value is None else round(value, 4) if isinstance(value, float) else value
