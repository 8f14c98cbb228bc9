"""Try the whole tool on bundled examples."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the demo's files.")] = Path("demo"),
) -> None:
    """Build a small atlas of real compounds, and identify illustrative spectra with it."""
    from rich.console import Console

    from atlas.report.demo import run_demo

    console = Console(width=120)
    for part in run_demo(output):
        console.print(part, soft_wrap=True)
