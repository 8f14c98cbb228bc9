"""Writing a file whole or not at all, and recording what was written."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atlas.formats.fold_pointers import sha256_of
from atlas.store.manifest import FileRecord


@contextmanager
def replacing(path: Path, scratch: Path) -> Iterator[Path]:
    """A path under `scratch` to write to. It becomes `path` once it is complete and on disk."""
    temporary = scratch / f"{uuid.uuid4().hex}.partial"
    try:
        yield temporary
        flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def duckdb_faults() -> Iterator[None]:
    """Give a full disk and a Ctrl-C inside DuckDB the types that they have everywhere else."""
    import duckdb  # slow to import, and a query does not need it

    try:
        yield
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.InterruptException, RuntimeError) as error:
        if "interrupt" in str(error).lower():
            raise KeyboardInterrupt from error
        raise OSError(str(error).splitlines()[0]) from error


def flush(path: Path) -> None:
    """A network disk may report only now that it is full."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def parquet_footer(path: Path) -> bytes:
    """The file's metadata, with the length and the magic bytes that close it."""
    with path.open("rb") as file:
        size = file.seek(-8, os.SEEK_END) + 8
        file.seek(max(size - 8 - int.from_bytes(file.read(4), "little"), 0))
        return file.read()


def record_of(path: Path) -> FileRecord:
    footer = zlib.crc32(parquet_footer(path)) if path.suffix == ".parquet" else None
    return FileRecord(size=path.stat().st_size, sha256=sha256_of(path), footer_crc32=footer)
