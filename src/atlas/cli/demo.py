"""Try the whole tool on bundled examples."""

import typer

app = typer.Typer()
