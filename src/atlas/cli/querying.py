"""Commands that read an atlas."""

import typer

app = typer.Typer()
