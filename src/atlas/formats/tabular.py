"""Any table, in a Parquet file, a text file or memory, behind one interface."""

import io
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from atlas.errors import AtlasError
from atlas.formats import limits
from atlas.formats.delimited import Layout, find_layout, first_lines, iter_delimited
from atlas.formats.sources import Source, WrongContent, reading

PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (*PARQUET_SUFFIXES, ".csv", ".tsv")


@dataclass(frozen=True)
class Tabular:
    origin: str
    names: list[str]
    batches: Callable[[Sequence[str], int], Iterator[pa.RecordBatch]]  # of these columns, with at most so many rows

    def lacks(self, what: str, remedy: str) -> WrongContent:
        shown = ", ".join(repr(name[:40]) for name in self.names[:50])
        return WrongContent(f"{self.origin} has no {what} column. Its columns are {shown}. {remedy}")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(source: Source, known: Collection[str]) -> Tabular:
    """`known` holds the keys of the expected columns, by which a text file's header is found."""
    if source.suffix in PARQUET_SUFFIXES:
        return _open_parquet(source)
    return open_delimited(source, find_layout(first_lines(source), known))


def open_delimited(source: Source, layout: Layout) -> Tabular:
    return Tabular(str(source), layout.names, lambda names, rows: iter_delimited(source, layout, names, rows))


def open_frame(frame: Any) -> Tabular:
    """An Arrow table or batch, a pandas or polars frame, or a dict of columns."""
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise AtlasError(f"This {type(frame).__name__} cannot be read as a table: {error}") from error
    return Tabular("The table", table.column_names, lambda names, rows: iter(table.select(names).to_batches(rows)))


def _open_parquet(source: Source) -> Tabular:
    with source.open() as stream:
        contents = source.path if stream.seekable() else io.BytesIO(stream.read())
        file = pq.ParquetFile(contents, buffer_size=limits.MEGABYTE, pre_buffer=False, page_checksum_verification=True)
        names = file.schema_arrow.names

    def batches(chosen: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        with reading(source):
            for batch in file.iter_batches(rows, columns=chosen):
                batch.validate(full=True)  # damaged text would otherwise fail far from here
                yield batch

    return Tabular(str(source), names, batches)
