"""Commands that train and run the predictor."""

import typer

app = typer.Typer()
