"""The entry point: gathers the commands and turns errors into messages."""

import logging
import sys

import typer

from atlas.cli import building, calibrating, demo, evaluating, exporting, modelling, querying
from atlas.errors import AtlasError
from atlas.imports import block_pandas

app = typer.Typer(
    help="Predict MS/MS spectra once, then identify measured spectra by reading.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (demo, building, querying, exporting, evaluating, modelling, calibrating):
    app.add_typer(commands.app)


def main() -> None:
    block_pandas()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("atlas").setLevel(logging.INFO)
    try:
        app()
    except (AtlasError, OSError) as error:
        sys.exit(f"Error: {error}")
