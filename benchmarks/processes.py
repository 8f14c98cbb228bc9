"""Timing whole processes. The caller must stay small, since a child's peak memory counts its parent's."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

ATLAS = Path(sys.executable).with_name("atlas")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s of CPU  {self.megabytes:5.0f} MB"


def measure(*command: object, repeats: int = 1, **options: Any) -> Cost:
    """The quickest of some runs."""
    return min(_run([str(part) for part in command], options) for _ in range(repeats))


def _run(command: list[str], options: dict[str, Any]) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read().strip()
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)
