"""What an atlas holds and how it was made."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from atlas.errors import AtlasError
from atlas.store import layout, schemas

FORMAT_VERSION = 1

Name = Annotated[str, Field(pattern=layout.NAME_PATTERN)]
# No part starts with a dot, so that a path cannot leave the folder.
RelativePath = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class FileRecord(BaseModel):
    size: int
    sha256: str
    footer_crc32: int | None = Field(default=None, description="Of a Parquet footer, which page checksums do not cover")


class Input(BaseModel):
    name: str = Field(description="Without its folder")
    sha256: str


class Accounting(BaseModel):
    """Every input row is kept, merged into another row, or rejected."""

    rows_in: int = 0
    kept: int = 0
    merged: int = 0
    rejected: int = 0


class Shard(BaseModel):
    path: RelativePath
    rows: int
    first_id: int = Field(description="Row i of the shard has the id first_id + i")
    low: float = Field(description="The least value of the sort column")
    high: float = Field(description="The greatest")
    indexes: dict[str, RelativePath] = Field(default={}, description="FAISS files by spectra key; vector i is row i")


class Part(BaseModel):
    """A tier or a library: shards in ascending order of one column, and the rows that were left out."""

    name: Name
    inputs: dict[str, list[Input]] = Field(description="By role, such as structures or near")
    settings: dict[str, Any] = Field(description="Everything besides the inputs and the model that shapes the rows")
    versions: dict[str, str] = Field(description="Of the libraries that wrote it")
    accounting: Accounting
    shards: list[Shard]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)


class Tier(Part):
    weight: float | None = Field(default=None, description="Prior weight; null leaves it to the ranking")
    predictors: list[Name]
    count_columns: list[str]
    kept_columns: list[str]
    predictions: dict[str, Accounting] = Field(default={}, description="For the records of each other predictor")

    @property
    def folder(self) -> str:
        return layout.tier_folder(self.name)

    @property
    def source_fields(self) -> list[pa.Field]:
        return schemas.source_fields(self.count_columns, self.kept_columns)


class Library(Part):
    @property
    def folder(self) -> str:
        return layout.library_folder(self.name)


class Manifest(BaseModel):
    """The manifest of a spectral atlas."""

    format_version: int = FORMAT_VERSION
    ion_types: list[str]
    energies_ev: list[float]
    top_peaks: int
    model_sha256: str = Field(description="Of the names and hashes of the files under model/")
    tiers: list[Tier] = []
    libraries: list[Library] = []
    files: dict[RelativePath, FileRecord] = {}
    sha256: str = Field(default="", description="Of the other fields as JSON, with sorted keys and no spaces")

    @property
    def parts(self) -> list[Tier | Library]:
        return [*self.tiers, *self.libraries]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(key for tier in self.tiers for key in tier.predictors))

    @property
    def count_columns(self) -> list[str]:
        return list(dict.fromkeys(name for tier in self.tiers for name in tier.count_columns))

    @property
    def source_columns(self) -> list[str]:
        """The count columns and kept columns of all tiers."""
        return list(dict.fromkeys(field.name for tier in self.tiers for field in tier.source_fields))

    def schema_of(self, part: Part) -> pa.Schema:
        """The columns of a part's shards."""
        if not isinstance(part, Tier):
            return schemas.LIBRARY
        spectra = schemas.spectrum_fields(part.predictors, self.ion_types)
        return pa.schema([*schemas.STRUCTURES, *part.source_fields, *spectra])

    def to_bytes(self) -> bytes:
        """The bytes that it was read from, even once later releases have added fields with defaults."""
        fields = self.model_dump(mode="json", exclude={"sha256"}, exclude_unset=True)
        return json.dumps({**fields, "sha256": digest(fields)}, indent=1).encode() + b"\n"


class DamagedFile(AtlasError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(
            f"{path} {fault}. Copy the atlas again, or repair it by rerunning the command that built it; "
            "`atlas verify` lists every damaged file."
        )
        self.path, self.fault = path, fault

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.fault)


def digest(fields: Any) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def read_manifest(root: Path, name: str = layout.MANIFEST) -> Manifest:
    path = root / name
    if not path.is_file():
        if (root / layout.WORK).is_dir():
            raise AtlasError(f"The build of {root} is unfinished. Wait for it, or run the same command to resume it.")
        if (root / layout.MANIFEST_COPY).is_file():
            raise DamagedFile(path, "is missing")
        raise AtlasError(f"{root} is not an atlas: it has no {name}. Give the folder that `atlas build` wrote.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise AtlasError(
                f"{path} has format {fields['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade spectral-atlas."
            )
        if fields.pop("sha256") != digest(fields):
            raise DamagedFile(path, "was damaged or edited")
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise DamagedFile(path, "is damaged, or is not an atlas's manifest") from error
