"""Commands that write an atlas's contents for other tools."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from atlas.cli.options import AtlasFolder

app = typer.Typer()


@app.command()
def export(
    folder: AtlasFolder,
    output: Annotated[
        Path, Option("--output", "-o", help="Spectra go to .mgf or .msp; structures to .smi, .csv, .tsv or .parquet.")
    ],
    where: Annotated[
        str | None,
        Option("--where", "--sql", help='An SQL condition such as "mass < 300", or a query that gives structure_id.'),
    ] = None,
    ion_type: Annotated[list[str] | None, Option(help="Only this ion, such as [M+H]+. May be repeated.")] = None,
    predictor: Annotated[str, Option(help="Whose predicted spectra.")] = "atlas",
    library: Annotated[bool, Option("--library", help="Write the measured spectra instead.")] = False,
    tool: Annotated[
        str | None, Option("--for", help="Write the structure list that cfm-id, ms-pred or fiora takes as input.")
    ] = None,
) -> None:
    """Write spectra or structures, all of them or those that SQL picks."""
    from atlas.store.export import export
    from atlas.store.reader import Store

    count = export(
        Store.open(folder),
        output,
        where=where,
        ion_types=ion_type or (),
        predictor=predictor,
        library=library,
        tool=tool,
    )
    typer.echo(f"Wrote {count:,} {'record' if count == 1 else 'records'} to {output}.", err=True)
