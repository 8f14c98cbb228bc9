"""Commands that write and check an atlas."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from atlas.cli.options import AtlasFolder, also_taking, recipe_options
from atlas.errors import AtlasError

if TYPE_CHECKING:
    from atlas.build.pipeline import Outcome
    from atlas.build.recipe import Recipe

app = typer.Typer()

Structures = Annotated[
    list[Path] | None,
    typer.Argument(help="CSV, TSV, Parquet, SMILES or SD files, plain or compressed. Together they are one tier."),
]
Restart = Annotated[bool, typer.Option("--restart", help="Discard unfinished work. Never touches a finished atlas.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate core-hours and disk from a sample; write nothing.")]


@app.command()
@also_taking(recipe_options)
def build(
    structures: Structures = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="ATLAS", help="A new folder.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder that `atlas train` wrote.")] = None,
    restart: Restart = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Predict the spectra of structures and store them as an atlas.

    The same command resumes a build that was stopped, and repairs an atlas that was damaged.
    """
    if not (output or dry_run):
        raise AtlasError("Say where to write the atlas, as in -o my-atlas.")
    from atlas.build.pipeline import build_atlas
    from atlas.build.recipe import Recipe

    recipe = Recipe.of(structures or (), model=model, **options)
    if output and not dry_run:
        _write(build_atlas, output, recipe, restart)
    else:
        _estimate(recipe)


@app.command()
@also_taking(recipe_options)
def add(
    atlas: AtlasFolder, structures: Structures = None, restart: Restart = False, dry_run: DryRun = False, **options: Any
) -> None:
    """Add a tier of structures or a library of measured spectra, predicting only what is new."""
    from atlas.build.pipeline import add_to_atlas
    from atlas.build.recipe import Recipe

    recipe = Recipe.of(structures or (), **options)
    if dry_run:
        _estimate(recipe)
    else:
        _write(add_to_atlas, atlas, recipe, restart)


@app.command()
def info(
    atlas: AtlasFolder, as_json: Annotated[bool, typer.Option("--json", help="Print the manifest instead.")] = False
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
def verify(atlas: AtlasFolder) -> None:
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
    atlas: AtlasFolder,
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
