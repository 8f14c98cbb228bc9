"""Commands that write and check an atlas."""

import typer

app = typer.Typer()
