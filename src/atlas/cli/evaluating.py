"""Commands that measure and explain a ranking."""

import typer

app = typer.Typer()
