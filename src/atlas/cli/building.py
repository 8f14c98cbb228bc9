"""Commands that write and check an atlas."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from atlas.errors import AtlasError

if TYPE_CHECKING:
    from atlas.build.pipeline import Outcome
    from atlas.build.recipe import Recipe

app = typer.Typer()

Atlas = Annotated[Path, typer.Argument(help="The atlas's folder.")]
Structures = Annotated[
    list[Path] | None,
    typer.Argument(help="CSV, TSV, Parquet, SMILES or SD files, plain or compressed. Together they are one tier."),
]
Library = Annotated[list[Path] | None, typer.Option(metavar="SPECTRA", help="Measured spectra with their structures.")]
Predictions = Annotated[
    list[str] | None, typer.Option(metavar="[KEY=]FILE", help="Another tool's predicted spectra, stored beside ours.")
]
Near = Annotated[
    list[Path] | None, typer.Option(metavar="QUERIES", help="Keep only structures in these spectra's mass windows.")
]
NearPpm = Annotated[float | None, typer.Option(help="The half width of those windows, if you will rank with another.")]
Tier = Annotated[str | None, typer.Option(metavar="NAME", help="The tier's name. By default, the first file's.")]
Weight = Annotated[float | None, typer.Option(help="The tier's prior weight in ranking.")]
RecipeFile = Annotated[Path | None, typer.Option("--recipe", metavar="FILE", help="Settings in TOML; options win.")]
Model = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder that `atlas train` wrote.")]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="Where it is not found by its name.")]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column of the source to store as well.")]
Predict = Annotated[bool | None, typer.Option("--predict/--no-predict", help="Run our predictor. Default: yes.")]
Indexes = Annotated[bool | None, typer.Option("--indexes/--no-indexes", help="Index for `atlas search`. Default: yes.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes or SLURM jobs. By default, one a core.")]
Executor = Annotated[str | None, typer.Option(metavar="local|slurm|dask", help="Where the tasks run.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Device = Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="By default, CUDA where there is one.")]
Restart = Annotated[bool, typer.Option("--restart", help="Discard unfinished work. Never touches a finished atlas.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate core-hours and disk from a sample; write nothing.")]


@app.command()
def build(
    context: typer.Context,
    structures: Structures = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="ATLAS", help="A new folder.")] = None,
    library: Library = None,
    predictions: Predictions = None,
    near: Near = None,
    near_ppm: NearPpm = None,
    tier: Tier = None,
    weight: Weight = None,
    file: RecipeFile = None,
    model: Model = None,
    smiles_column: Column = None,
    id_column: Column = None,
    name_column: Column = None,
    keep: Keep = None,
    predict: Predict = None,
    indexes: Indexes = None,
    workers: Workers = None,
    executor: Executor = None,
    scheduler: Scheduler = None,
    device: Device = None,
    restart: Restart = False,
    dry_run: DryRun = False,
) -> None:
    """Predict the spectra of structures and store them as an atlas.

    The same command resumes a build that was stopped, and repairs an atlas that was damaged.
    """
    if not (output or dry_run):
        raise AtlasError("Say where to write the atlas, as in -o my-atlas.")
    from atlas.build.pipeline import build_atlas

    recipe = _recipe(context.params)
    if output and not dry_run:
        _write(build_atlas, output, recipe, restart)
    else:
        _estimate(recipe)


@app.command()
def add(
    context: typer.Context,
    atlas: Atlas,
    structures: Structures = None,
    library: Library = None,
    predictions: Predictions = None,
    near: Near = None,
    near_ppm: NearPpm = None,
    tier: Tier = None,
    weight: Weight = None,
    file: RecipeFile = None,
    smiles_column: Column = None,
    id_column: Column = None,
    name_column: Column = None,
    keep: Keep = None,
    predict: Predict = None,
    indexes: Indexes = None,
    workers: Workers = None,
    executor: Executor = None,
    scheduler: Scheduler = None,
    device: Device = None,
    restart: Restart = False,
    dry_run: DryRun = False,
) -> None:
    """Add a tier of structures or a library of measured spectra, predicting only what is new."""
    from atlas.build.pipeline import add_to_atlas

    recipe = _recipe(context.params)
    if dry_run:
        _estimate(recipe)
    else:
        _write(add_to_atlas, atlas, recipe, restart)


@app.command()
def info(
    atlas: Atlas, as_json: Annotated[bool, typer.Option("--json", help="Print the manifest instead.")] = False
) -> None:
    """Show what an atlas holds, or how far its build is."""
    from atlas.build.workspace import Workspace
    from atlas.report.contents import print_contents
    from atlas.store import layout
    from atlas.store.reader import Store

    if status := Workspace(atlas).status():
        typer.echo(status, err=as_json)
        if not (as_json or (atlas / layout.MANIFEST).exists()):
            return
    store = Store.open(atlas)
    if as_json:
        typer.echo(store.manifest.to_bytes(), nl=False)
    else:
        print_contents(store)


@app.command()
def verify(atlas: Atlas) -> None:
    """Check every file's hash, schema and order, and name those that are damaged."""
    from atlas.store.verify import verify_atlas

    if faults := verify_atlas(atlas.absolute()):
        listed = "".join(f"\n  {name} {fault}" for name, fault in faults.items())
        raise AtlasError(
            f"{atlas} is damaged:{listed}\nCopy it again, or rerun the command that built it to repair it."
        )
    typer.echo(f"{atlas} is sound.")


@app.command()
def pack(
    atlas: Atlas,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, ATLAS.tar.zst.")] = None,
) -> None:
    """Write an atlas as one .tar.zst file."""
    from atlas.report.contents import size_text
    from atlas.store import archive

    output = output or Path(f"{atlas.resolve()}.tar.zst")
    archive.pack(atlas, output)
    typer.echo(f"Wrote {output} ({size_text(output.stat().st_size)}).")


@app.command()
def unpack(
    file: Annotated[Path, typer.Argument(help="What `atlas pack` wrote.", exists=True, dir_okay=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, its name without .tar.zst.")
    ] = None,
) -> None:
    """Unpack an atlas and check every file."""
    from atlas.store import archive

    output = output or Path(file.name.removesuffix(".zst").removesuffix(".tar"))
    archive.unpack(file, output)
    typer.echo(f"Unpacked and checked {output}.")


def _recipe(parameters: dict[str, Any]) -> "Recipe":
    from atlas.build.recipe import Recipe

    own = ("output", "atlas", "restart", "dry_run")
    return Recipe.of(**{name: value for name, value in parameters.items() if name not in own and value != ()})


def _write(function: Callable[..., "Outcome"], root: Path, recipe: "Recipe", restart: bool) -> None:
    from atlas.report.contents import print_contents
    from atlas.store.reader import Store

    began = time.monotonic()
    try:
        outcome = function(root, recipe, restart=restart, show_progress=True)
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished work is kept: run the same command to resume.", err=True)
        raise typer.Exit(130) from None
    for name in outcome.repaired:
        typer.echo(f"Repaired {name}.")
    if outcome.made:
        print_contents(Store(root, outcome.manifest))
        typer.echo(f"Done in {time.monotonic() - began:,.0f} s.")
    elif not outcome.repaired:
        typer.echo(f"{root} is complete and sound: nothing to do.")


def _estimate(recipe: "Recipe") -> None:
    from atlas.build.estimate import estimate_tiers
    from atlas.report.contents import size_text

    for found in estimate_tiers(recipe):
        typer.echo(
            f"{found.tier}: {found.rows:,} rows. From a sample of {found.sampled:,}, expect up to {found.structures:,} "
            f"structures, {found.core_hours:,.3f} core-hours on this machine, and {size_text(found.size)} of disk."
        )
    if recipe.libraries or any(tier.predictions for tier in recipe.tiers):
        typer.echo("Libraries and other tools' predictions are not counted: they need no prediction.")
