"""Parquet files sorted by one column: writing them small, and reading only the rows asked for."""

import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from atlas.spectra.peaks import Peaks, gather_ranges
from atlas.store.files import parquet_footer
from atlas.store.manifest import DamagedFile, FileRecord

SHARD_GROUP_ROWS = 256
INTENSITY_LEVELS = 255
_COUNTING = ("structure_id", "library_id", "key", "row")
_UNIQUE = ("smiles", "inchikey14", "tautomer_hash", "fingerprint", "name", "identifiers", "other_names")


def quantise(peaks: Peaks) -> Peaks:
    """Intensities up to 1 on so few levels that Parquet's dictionary stores each in a byte."""
    levels = np.maximum(np.rint(peaks.intensity * INTENSITY_LEVELS), 1)
    return peaks._replace(intensity=(levels / INTENSITY_LEVELS).astype(np.float32))


def write_parquet(
    path: Path, schema: pa.Schema, tables: Iterable[pa.Table], *, sorted_by: str | None = None, group_rows: int = 65536
) -> None:
    leaves = {field.name: field.name + ".list.element" * pa.types.is_list(field.type) for field in schema}
    with pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=6,
        use_dictionary=[leaf for name, leaf in leaves.items() if name not in _COUNTING + _UNIQUE],
        column_encoding={name: "DELTA_BINARY_PACKED" for name in _COUNTING if name in leaves},
        write_statistics=[name for name in (sorted_by, "structure_id", "library_id") if name in leaves],
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        # Row groups do not follow how the rows arrive, so that the same rows always give the same bytes.
        pending = schema.empty_table()
        for table in tables:
            pending = pa.concat_tables([pending, table.select(schema.names).cast(schema)])
            while len(pending) >= group_rows:
                writer.write_table(pending.slice(0, group_rows).combine_chunks())
                pending = pending.slice(group_rows)
        if len(pending):
            writer.write_table(pending.combine_chunks())


class SortedFile:
    """Holds no open handle, so threads and forked processes can share it."""

    def __init__(self, path: Path, record: FileRecord, sorted_by: str) -> None:
        self.path, self.record, self.sorted_by = path, record, sorted_by

    @cached_property
    def metadata(self) -> pq.FileMetaData:
        footer = parquet_footer(self.path)
        if zlib.crc32(footer) != self.record.footer_crc32:
            raise DamagedFile(self.path, "has a damaged footer")
        return pq.read_metadata(pa.BufferReader(footer))

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row group's least and greatest sort value, and the offsets of the groups' rows."""
        groups = [self.metadata.row_group(number) for number in range(self.metadata.num_row_groups)]
        column = [leaf.path for leaf in self.metadata.schema].index(self.sorted_by)
        bounds = [group.column(column).statistics for group in groups]
        offsets = np.cumsum([0, *(group.num_rows for group in groups)])
        return np.array([bound.min_raw for bound in bounds]), np.array([bound.max_raw for bound in bounds]), offsets

    def read(self, columns: Sequence[str] | None = None, groups: Sequence[int] | None = None) -> pa.Table:
        """Columns that the file lacks are left out."""
        metadata = self.metadata
        groups = range(metadata.num_row_groups) if groups is None else groups
        try:
            with pq.ParquetFile(self.path, metadata=metadata, page_checksum_verification=True) as file:
                table = file.read_row_groups(groups, columns)
        except MemoryError:
            raise
        except (OSError, pa.ArrowException) as error:
            raise DamagedFile(self.path, "has a damaged page") from error
        if table.num_rows != sum(metadata.row_group(group).num_rows for group in groups):
            raise DamagedFile(self.path, "has a damaged page")
        return table

    def read_windows(self, lows: np.ndarray, highs: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """Once each, the rows with `lows[i] <= value <= highs[i]` for some `i`, with the sort column."""
        least, greatest, _ = self._groups
        groups = covered(np.searchsorted(greatest, lows), np.searchsorted(least, highs, "right"))
        table = self.read(list(dict.fromkeys([*columns, self.sorted_by])), groups.tolist())
        values = numbers(table[self.sorted_by])
        return take(table, covered(np.searchsorted(values, lows), np.searchsorted(values, highs, "right")))

    def read_rows(self, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
        columns = list(dict.fromkeys([*columns, self.sorted_by]))  # the others may all be absent from this tier
        offsets = self._groups[2]
        groups = np.unique(np.searchsorted(offsets, rows, "right") - 1)
        rows_read = gather_ranges(offsets[groups], offsets[groups + 1])[0]
        return take(self.read(columns, groups.tolist()), np.searchsorted(rows_read, rows))


def covered(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The positions that lie in any of the half-open ranges, ascending."""
    starts, stops = starts[starts < stops], stops[starts < stops]
    size = stops.max(initial=0) + 1
    return np.flatnonzero(np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)))


# pyarrow's own conversions to and from NumPy import pandas, which takes longer than a query.
def numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A numeric column that has no nulls."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]])


def take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer]))
