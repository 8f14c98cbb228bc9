"""What to build and where to run it, from a TOML file, from options, or from both."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic import ValidationInfo as Context

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.chem.elements import ELEMENTS
from atlas.errors import AtlasError
from atlas.formats.sources import PathLike
from atlas.store.layout import as_name
from atlas.store.schemas import MEASURED, OWN_PREDICTOR
from atlas.workers import DEFAULT_TIMEOUT_S


def _located(path: Path, context: Context) -> Path:
    return ((context.context or Path()) / path.expanduser()).absolute()


def _ion_type(text: str) -> str:
    if (name := parse_adduct(text).name) not in DEFAULT_ION_TYPES:
        raise ValueError(f"choose from {', '.join(DEFAULT_ION_TYPES)}")
    return name


def _element(symbol: str) -> str:
    if symbol.capitalize() not in ELEMENTS:
        raise ValueError(f"choose from {', '.join(ELEMENTS)}")
    return symbol.capitalize()


def _predictor(key: str) -> str:
    if as_name(key) in (OWN_PREDICTOR, MEASURED):
        raise ValueError(f"the name {key!r} is taken: give another, as in cfmid=FILE")
    return as_name(key)


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


File = Annotated[Path, AfterValidator(_located)]
Files = Annotated[list[File], AfterValidator(_distinct)]
Name = Annotated[str, AfterValidator(as_name)]
IonTypes = Annotated[list[Annotated[str, AfterValidator(_ion_type)]], AfterValidator(_distinct)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TierRecipe(_Section):
    name: Name = ""  # by default, the first file's
    structures: Files = []  # by default, those of the predictions
    predictions: dict[Annotated[str, AfterValidator(_predictor)], Files] = {}
    near: Files = []
    near_ppm: PositiveFloat | None = None
    smiles_column: str | None = None
    id_column: str | None = None
    name_column: str | None = None
    keep: list[str] = []
    min_mass: float | None = None
    max_mass: PositiveFloat | None = None
    elements: list[Annotated[str, AfterValidator(_element)]] | None = None
    weight: PositiveFloat | None = None
    predict: bool = True
    indexes: bool = True
    shard_rows: int | None = Field(default=None, ge=1, le=250_000)

    @property
    def inputs(self) -> dict[str, list[Path]]:
        predictions = {f"predictions_{key}": paths for key, paths in self.predictions.items()}
        return {
            role: paths
            for role, paths in {"structures": self.structures, **predictions, "near": self.near}.items()
            if paths
        }

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "structures", "predictions", "near"}, exclude_defaults=True)


class LibraryRecipe(_Section):
    name: Name = ""
    spectra: Files = Field(min_length=1)
    indexes: bool = True

    @property
    def inputs(self) -> dict[str, list[Path]]:
        return {"spectra": self.spectra}

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "spectra"}, exclude_defaults=True)


class Slurm(_Section):
    jobs: PositiveInt = 100  # in each array
    partition: str | None = None
    account: str | None = None
    time_min: PositiveInt = 240
    memory_gb: PositiveFloat = 4
    gpus: int = Field(default=0, ge=0)  # for each job that predicts
    options: dict[str, str | int] = {}  # further sbatch options


class Run(_Section):
    """Nothing here changes what is built."""

    executor: Literal["local", "slurm", "dask"] = "local"
    workers: PositiveInt | None = None  # by default, one for each core
    scheduler: str | None = None  # Dask's address
    device: str = "auto"
    timeout_s: PositiveFloat = DEFAULT_TIMEOUT_S  # for one batch of molecules
    sort_memory_gb: float = Field(default=1.0, ge=0.25)
    slurm: Slurm = Slurm()


class Recipe(_Section):
    model: File | None = None
    ion_types: IonTypes = Field(default=list(DEFAULT_ION_TYPES), min_length=1)
    energies_ev: list[PositiveFloat] = Field(default=[20.0, 40.0, 60.0], min_length=1)
    top_peaks: int = Field(default=50, ge=1, le=500)
    tiers: list[TierRecipe] = []
    libraries: list[LibraryRecipe] = []
    run: Run = Run()

    @classmethod
    def of(
        cls,
        structures: PathLike | Sequence[PathLike] = (),
        *,
        library: PathLike | Sequence[PathLike] = (),
        predictions: PathLike | Sequence[PathLike] = (),
        near: PathLike | Sequence[PathLike] = (),
        tier: str | None = None,
        file: PathLike | None = None,
        **options: Any,
    ) -> "Recipe":
        """A recipe file, if any, with options laid over it. An option is any field of it, its first tier or its run.

        Each of `predictions` is a path, or `KEY=PATH` to name its predictor.
        """
        fields = cls._read(Path(file)).model_dump(exclude_unset=True) if file else {}
        by_key: dict[str, list[str]] = {}
        for key, path in map(_keyed, _listed(predictions)):
            by_key.setdefault(key, []).append(path)
        options |= {"structures": _listed(structures), "predictions": by_key, "near": _listed(near), "name": tier}
        given = {name: value for name, value in options.items() if value not in (None, [], {})}

        first_tier = {name: given.pop(name) for name in TierRecipe.model_fields if name in given}
        run = {name: given.pop(name) for name in Run.model_fields if name in given}
        if "scheduler" in run:
            run.setdefault("executor", "dask")
        if paths := _listed(library):
            fields.setdefault("libraries", []).append({"spectra": paths, "indexes": first_tier.get("indexes", True)})
            if not (fields.get("tiers") or first_tier.keys() - {"name", "indexes"}):  # then these mean the library
                fields["libraries"][-1] |= first_tier
                first_tier = {}
        if first_tier:
            first, *others = fields.get("tiers") or [{}]
            fields["tiers"] = [first | first_tier, *others]
        fields |= given | {"run": fields.get("run", {}) | run}
        return cls._validated(fields, "The options", Path())._named()

    @classmethod
    def _read(cls, path: Path) -> "Recipe":
        try:
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise AtlasError(f"{path} is not a TOML recipe: {error}") from error
        return cls._validated(fields, str(path), path.parent)

    @classmethod
    def _validated(cls, fields: dict[str, Any], origin: str, folder: Path) -> "Recipe":
        try:
            return cls.model_validate(fields, context=folder)
        except ValidationError as error:
            faults = (
                ".".join(str(step) for step in fault["loc"] if step != "[key]")
                + (": no such setting" if fault["type"] == "extra_forbidden" else f": {fault['msg']}")
                for fault in error.errors()
            )
            raise AtlasError(f"{origin}: {'; '.join(faults).replace('Value error, ', '')}") from error

    def _named(self) -> "Recipe":
        if any(not (tier.structures or tier.predictions) for tier in self.tiers) or not (self.tiers or self.libraries):
            raise AtlasError("No structures were given. Name a file of them, such as a CSV with a 'smiles' column.")
        parts: Sequence[TierRecipe | LibraryRecipe]
        for parts in (self.tiers, self.libraries):
            for part in parts:
                part.name = part.name or _name_after(next(iter(part.inputs.values()))[0])
            if len({part.name for part in parts}) < len(parts):
                raise AtlasError("Two tiers, or two libraries, have the same name. Give each its own `name`.")
        return self


def _listed(paths: PathLike | Sequence[PathLike] | None) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths or ())]


def _keyed(text: str) -> tuple[str, str]:
    key, equals, path = text.partition("=")
    return (key, path) if equals and not Path(text).exists() else (_name_after(Path(text)), text)


def _name_after(path: Path) -> str:
    return as_name(path.resolve().name.split(".")[0])
