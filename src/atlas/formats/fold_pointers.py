"""A fold of a split: row numbers that point into a spectra file, frozen by that file's checksum."""

import hashlib
import os
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, NonNegativeInt, ValidationError

from atlas.errors import AtlasError

FOLD_SUFFIX = ".fold.json"


class _Pointers(BaseModel):
    format: Literal[1]
    source: str  # relative to the fold's folder, so that the two can move together
    source_sha256: str
    rows: list[NonNegativeInt]


class Fold(NamedTuple):
    source: Path
    source_sha256: str
    rows: np.ndarray  # values of the source's `row` column, ascending

    def select(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The fold's part of a batch of the source."""
        rows = batch["row"].to_numpy()
        return batch.filter(np.searchsorted(self.rows, rows, "right") > np.searchsorted(self.rows, rows))

    def write(self, path: Path) -> None:
        source = Path(os.path.relpath(self.source.resolve(), path.parent.resolve())).as_posix()
        pointers = _Pointers(format=1, source=source, source_sha256=self.source_sha256, rows=self.rows.tolist())
        path.write_text(pointers.model_dump_json() + "\n", encoding="utf-8")


def is_fold(path: Path) -> bool:
    return path.name.endswith(FOLD_SUFFIX)


def read_fold(path: Path, *, check_source: bool = True) -> Fold:
    try:
        pointers = _Pointers.model_validate_json(path.read_bytes())
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise AtlasError(f"{path} is not a fold that this release reads ({cause}). Run `atlas split` again.") from error
    source = (path.parent / pointers.source).resolve()
    if not source.is_file():
        raise AtlasError(f"{path} points into {source}, which is missing. Move a split and its source together.")
    if check_source and sha256_of(source) != pointers.source_sha256:
        raise AtlasError(f"{source} has changed since {path} was made. Restore it, or run `atlas split` again.")
    return Fold(source, pointers.source_sha256, np.sort(np.array(pointers.rows, np.int64)))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
