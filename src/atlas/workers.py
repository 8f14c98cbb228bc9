"""Helper processes, so that a crash or a hang costs one molecule, and torch never meets FAISS.

They are plain subprocesses, which need no `__main__` guard in the caller's script and work inside a Dask worker.
One that has been idle for a while exits; until then the next call reuses it with all that it has loaded.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal, TypeVar

from atlas.errors import AtlasError
from atlas.imports import block_pandas

Result = TypeVar("Result")
Role = Literal["chemistry", "faiss"]  # RDKit and torch, or FAISS
Process = subprocess.Popen[bytes]

DEFAULT_TIMEOUT_S = 120.0
_START_TIMEOUT_S = 900.0  # imports from a busy network disk, and compiling kernels
_IDLE_S = 30.0
_MOST_AT_ONCE = 8
_HARMLESS = "CCO"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

_idle: defaultdict[Role, list[Process]] = defaultdict(list)


class WorkerFailure(AtlasError):
    """The process died, ran out of time, or met an error that nobody foresaw."""


class Workers:
    """Runs functions in helper processes, one for each calling thread."""

    def __init__(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        self._timeout_s = timeout_s
        self._busy: set[Process] = set()
        self._cancelled = threading.Event()

    def call(self, role: Role, function: Callable[..., Result], *arguments: Any) -> Result:
        """The result of a function that a module exports. A process that dies is replaced once."""
        with suppress(WorkerFailure):
            return self._attempt(role, _START_TIMEOUT_S, function, arguments)
        return self._attempt(role, _START_TIMEOUT_S, function, arguments)

    def call_each(
        self, role: Role, function: Callable[..., Result], batches: Sequence, *arguments: Any
    ) -> list[Result]:
        """`function(batch, *arguments)` for each batch, on several cores. These workers serve nothing afterwards."""
        import pyarrow as pa  # its count heeds OMP_NUM_THREADS

        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_AT_ONCE)) as threads:
            try:
                return list(threads.map(lambda batch: self.call(role, function, batch, *arguments), batches))
            finally:
                self.cancel()

    def map_molecules(
        self, function: Callable[..., Result], smiles: Sequence[str], *arguments: Any, batch_rows: int = 256
    ) -> Iterator[tuple[list[int], Result]]:
        """For each batch, positions in `smiles` and `function(those SMILES, *arguments)`.

        A molecule that fails twice on its own is left out. Nothing else changes a batch, so neither does a killed
        process change a result.
        """

        def run(positions: list[int]) -> Result:
            batch = ([smiles[position] for position in positions], *arguments)
            with suppress(WorkerFailure):
                return self._attempt("chemistry", self._timeout_s, function, batch)
            try:
                self.call("chemistry", function, [_HARMLESS], *arguments)
            except WorkerFailure as failure:
                raise AtlasError(f"A worker fails even on ethanol, so no molecule is to blame. {failure}") from failure
            return self._attempt("chemistry", self._timeout_s, function, batch)

        def survives(position: int) -> bool:
            with suppress(WorkerFailure):
                run([position])
                return True
            return False

        for start in range(0, max(len(smiles), 1), batch_rows):
            positions = list(range(start, min(start + batch_rows, len(smiles))))
            try:
                result = run(positions)
            except WorkerFailure:
                positions = list(filter(survives, positions))
                result = run(positions)
            yield positions, result

    def cancel(self) -> None:
        """End the calls in progress, from any thread, and refuse new ones."""
        self._cancelled.set()
        for process in self._busy.copy():
            process.kill()

    def _attempt(self, role: Role, timeout_s: float, function: Callable[..., Result], arguments: tuple) -> Result:
        process = _take(role)
        assert process.stdin and process.stdout
        self._busy.add(process)
        try:
            if self._cancelled.is_set():
                raise AtlasError("The work was cancelled.")
            pickle.dump((timeout_s, function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except BaseException as fault:
            _end(process)
            if isinstance(fault, (EOFError, OSError, pickle.UnpicklingError)):
                raise WorkerFailure(
                    f"A worker was killed, crashed or hung (status {process.returncode}). "
                    "If the machine is short of memory or very slow, use fewer workers or raise timeout_s."
                ) from fault
            raise
        finally:
            self._busy.discard(process)
        _idle[role].append(process)
        if error:
            raise error
        return result


def _take(role: Role) -> Process:
    with suppress(IndexError):
        while (process := _idle[role].pop()).poll() is not None:
            _end(process)
        return process
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _end(process: Process) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


@atexit.register
def end_idle_workers() -> None:
    for processes in _idle.values():
        while processes:
            _end(processes.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def serve() -> None:
    """The helper's side. The watchdog is a C thread, so it also ends a call that never lets go of the GIL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    block_pandas()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    silence = os.open(os.devnull, os.O_WRONLY)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            faulthandler.dump_traceback_later(_IDLE_S, exit=True, file=silence)
            sys.stdin.buffer.peek(1)  # type: ignore[union-attr]
            faulthandler.dump_traceback_later(_START_TIMEOUT_S, exit=True, file=silence)
            timeout_s, function, arguments = pickle.load(sys.stdin.buffer)
            faulthandler.dump_traceback_later(timeout_s, exit=True, file=silence)
            reply: tuple[Any, Exception | None]
            try:
                reply = function(*arguments), None
            except (AtlasError, OSError) as error:
                reply = None, error
            except Exception:
                reply = None, WorkerFailure(f"A worker met an unexpected error:\n{traceback.format_exc()}")
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)
