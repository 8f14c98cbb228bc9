"""One tier or library in the making: all that a task needs to know, and the names of its unfinished files."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from atlas.build.recipe import LibraryRecipe, Run, TierRecipe
from atlas.errors import AtlasError
from atlas.store import layout
from atlas.store.files import replacing
from atlas.store.manifest import Accounting, FileRecord, Manifest, Shard
from atlas.workers import Workers

# The streams of input rows. A tier has one more for each other predictor, named by PREDICTIONS and its key.
STRUCTURES, SPECTRA, PREDICTIONS = "structures", "spectra", "predictions_"
SOURCE_MARK = "+"  # before the names of a source's own columns, until they are stored
CRASHED = "crashed or hung a worker"


class UnusableInput(AtlasError):
    """Running again would not help, so the work done on this input is not worth keeping."""


class Finished(BaseModel):
    """What a shard's task leaves once its other files are in place."""

    shard: Shard | None = None  # None if all its rows were merged or rejected
    record: FileRecord | None = None
    accounting: dict[str, Accounting]  # by stream


@dataclass(frozen=True)
class Job:
    root: Path
    work: Path  # named for the inputs and settings, so that a stray task of another build finds no folder to write in
    recipe: TierRecipe | LibraryRecipe
    before: Manifest  # the atlas's settings, and the tiers and libraries that precede this one
    run: Run

    @property
    def tier(self) -> TierRecipe:
        assert isinstance(self.recipe, TierRecipe)
        return self.recipe

    @property
    def folder(self) -> str:
        return folder_of(self.recipe)

    @property
    def streams(self) -> list[str]:
        """The first has the rows that are stored."""
        if isinstance(self.recipe, LibraryRecipe):
            return [SPECTRA]
        return [STRUCTURES, *(PREDICTIONS + key for key in self.recipe.predictions)]

    def chunk_count(self, stream: str) -> Path:
        return self.work / f"{stream}.count"

    def chunk(self, stream: str, number: int) -> Path:
        return self.work / f"{stream}.raw-{number:06}.parquet"

    def standardised(self, stream: str, number: int) -> Path:
        return self.work / f"{stream}.standardised-{number:06}.parquet"

    def sorted(self, stream: str) -> Path:
        return self.work / f"{stream}.sorted.parquet"

    def by_product(self, kind: str, number: int) -> Path:
        """A shard's share of the lookup, shared or rejected table."""
        return self.work / f"{kind}-{number:05}.parquet"

    def finished(self, number: int) -> Path:
        return self.work / f"shard-{number:05}.json"

    def writing(self, path: Path) -> AbstractContextManager[Path]:
        return replacing(path, self.work)

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class Task:
    """Done once its output exists. Running it twice, even at the same time, gives the same files."""

    output: Path
    work: Callable[[Workers], None]

    @property
    def done(self) -> bool:
        return self.output.exists()

    def run(self, workers: Workers) -> None:
        if not self.output.parent.is_dir():
            raise AtlasError(f"A worker cannot see {self.output.parent}. Build on a file system that all nodes share.")
        if not self.done:
            self.work(workers)


def folder_of(recipe: TierRecipe | LibraryRecipe) -> str:
    return layout.tier_folder(recipe.name) if isinstance(recipe, TierRecipe) else layout.library_folder(recipe.name)
