"""The arguments and options that several commands take."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

AtlasFolder = Annotated[Path, Argument(metavar="ATLAS", help="A folder that `atlas build` wrote.")]
Queries = Annotated[list[Path], Argument(help="Files or folders of spectra: Parquet, MGF, MSP, mzML and more.")]
Tiers = Annotated[str | None, Option(help="Only these tiers, separated by commas.")]
FragmentTolerance = Annotated[
    float | None,
    Option(
        "--fragment-tolerance", help="In daltons. By default, the wider of 0.01 Da and 20 ppm, for QTOF and Orbitrap."
    ),
]
IonMode = Annotated[
    str | None, Option(metavar="positive|negative", help="Of the spectra with no adduct, whatever their file says.")
]
Column = Annotated[str | None, Option(metavar="NAME", help="Where it is not found by its name.")]


def also_taking(template: Callable[..., None]) -> Callable[[Any], Any]:
    """Give a command the template's options too. They arrive in its `**options`."""

    def extend(command: Any) -> Any:
        own = [each for each in signature(command).parameters.values() if each.kind != Parameter.VAR_KEYWORD]
        command.__signature__ = Signature([*own, *signature(template).parameters.values()])
        command.__annotations__ |= template.__annotations__
        return command

    return extend


def ranking_options(
    *,
    candidates: Annotated[Path | None, Option(help="Rank these lists (molecule_id, smiles), not mass windows.")] = None,
    channels: Annotated[
        str | None,
        Option(help="Of default, predicted, fragments, fingerprint, analog, library, family, prior; with commas."),
    ] = None,
    ppm: Annotated[float | None, Option(help="Half the width of the mass window.  [default: 10]")] = None,
    fragment_tolerance_da: FragmentTolerance = None,
    hold_formula: Annotated[
        bool, Option("--hold-formula", help="Keep only candidates of the formula that a query states.")
    ] = False,
    ion_mode: IonMode = None,
    tiers: Tiers = None,
    fusion: Annotated[Path | None, Option(help="What `atlas calibrate` wrote, in place of the atlas's own.")] = None,
    popularity: Annotated[
        bool, Option("--popularity", help="Favour candidates with high counts in their source, such as of papers.")
    ] = False,
    bit_probabilities: Annotated[
        Path | None, Option(help="Your own fingerprint predictions, in place of the network's.")
    ] = None,
) -> None:
    """Keywords of `Atlas.rank`."""


def recipe_options(
    *,
    library: Annotated[
        list[Path] | None, Option(metavar="SPECTRA", help="Measured spectra with their structures.")
    ] = None,
    predictions: Annotated[
        list[str] | None, Option(metavar="[KEY=]FILE", help="Another tool's predicted spectra, stored beside ours.")
    ] = None,
    near: Annotated[
        list[Path] | None, Option(metavar="QUERIES", help="Keep only structures in these spectra's mass windows.")
    ] = None,
    near_ppm: Annotated[
        float | None, Option(help="The half width of those windows, if you will rank with another.")
    ] = None,
    tier: Annotated[str | None, Option(metavar="NAME", help="The tier's name. By default, the first file's.")] = None,
    weight: Annotated[float | None, Option(help="The tier's prior weight in ranking.")] = None,
    file: Annotated[Path | None, Option("--recipe", metavar="FILE", help="Settings in TOML; options win.")] = None,
    smiles_column: Column = None,
    id_column: Column = None,
    name_column: Column = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column of the source to store as well.")] = None,
    predict: Annotated[bool | None, Option("--predict/--no-predict", help="Run our predictor. Default: yes.")] = None,
    indexes: Annotated[
        bool | None, Option("--indexes/--no-indexes", help="Index for `atlas search`. Default: yes.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes or SLURM jobs. By default, one a core.")] = None,
    executor: Annotated[str | None, Option(metavar="local|slurm|dask", help="Where the tasks run.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    device: Annotated[str | None, Option(metavar="auto|cpu|cuda", help="By default, CUDA where there is one.")] = None,
) -> None:
    """Keywords of `Recipe.of`."""
