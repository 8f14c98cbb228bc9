"""Commands that write an atlas's contents for other tools."""

import typer

app = typer.Typer()
