"""The command that refits the fusion."""

import typer

app = typer.Typer()
