"""Telling how far a build is: in the terminal, and in a file that `atlas info` reads."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_WRITES = 1.0


class Status(BaseModel):
    part: str = ""
    stage: str = "starting"
    done: int = 0  # tasks, or rows while reading
    total: int | None = None

    def __str__(self) -> str:
        count = (
            f", {self.done:,} of {self.total:,} tasks done" if self.total else f", {self.done:,} rows" * (self.done > 0)
        )
        return f"{self.part}{': ' * bool(self.part)}{self.stage}{count}"


class Progress:
    def __init__(self, path: Path, *, show: bool) -> None:
        self._path, self._status, self._written_at = path, Status(), 0.0
        self._console = Console(stderr=True, quiet=not show)
        columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn()
        self._bars = bars.Progress(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._bar = self._bars.add_task("")

    def __enter__(self) -> "Progress":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def stage(self, part: str, stage: str, total: int | None, done: int = 0) -> None:
        self._status, self._written_at = Status(part=part, stage=stage, done=done, total=total), 0.0
        self._bars.remove_task(self._bar)
        self._bar = self._bars.add_task("", total=total, completed=done)
        if total and total > 1 and not self._console.is_terminal:  # a log file gets a line for each long stage
            self._console.print(str(self._status), markup=False, highlight=False)
        self.advance(0)

    def advance(self, count: int) -> None:
        self._status.done += count
        self._bars.update(self._bar, completed=self._status.done, description=str(self._status))
        if self._status.total or time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self._written_at = time.monotonic()
            with suppress(OSError):  # a full disk is for the work itself to report
                temporary = self._path.with_suffix(".new")
                temporary.write_text(self._status.model_dump_json())
                temporary.replace(self._path)
