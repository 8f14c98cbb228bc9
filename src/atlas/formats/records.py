"""Records that are read one at a time, gathered into columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from atlas.formats import limits
from atlas.formats.columns import Columns
from atlas.formats.peak_lines import parse_peak_lines
from atlas.formats.sources import Source
from atlas.formats.spectrum_fields import KEYS

FILE = "file"  # the key under which a record names its file
NO_PEAKS = (np.empty(0), np.empty(0))
_BATCH_RECORDS, _BATCH_PEAKS = 5000, 500_000


@dataclass
class Record:
    """Fields by their keys, and peaks either as trimmed lines of text or as arrays."""

    fields: dict[str, str]
    lines: list[str] = field(default_factory=list)
    arrays: tuple[np.ndarray, np.ndarray] | None = None

    def add_peak(self, line: str, source: Source) -> None:
        self.lines.append(line)
        if len(self.lines) > 2 * limits.PEAKS_PER_SPECTRUM:
            raise source.record_too_long()


def gather(records: Iterable[Record]) -> Iterator[Columns]:
    chunk: list[Record] = []
    peaks = 0
    for record in records:
        chunk.append(record)
        peaks += len(record.arrays[0] if record.arrays else record.lines)
        if len(chunk) == _BATCH_RECORDS or peaks > _BATCH_PEAKS:
            yield _columns(chunk)
            chunk, peaks = [], 0
    if chunk:
        yield _columns(chunk)


def _columns(records: list[Record]) -> Columns:
    keys = {key for record in records for key in record.fields} & {*KEYS, FILE}
    columns = {key: pa.array([record.fields.get(key) for record in records], pa.string()) for key in keys}
    if records[0].arrays:
        for position, key in enumerate(("mzs", "intensities")):
            arrays = [np.asarray(record.arrays[position], np.float64) for record in records if record.arrays]
            columns[key] = pa.array(arrays, pa.list_(pa.float64()))
        return columns
    lines = pa.array([line for record in records for line in record.lines], pa.string())
    owners = np.repeat(np.arange(len(records)), [len(record.lines) for record in records])
    return columns | parse_peak_lines(lines, owners, several=np.zeros(len(records), bool))
