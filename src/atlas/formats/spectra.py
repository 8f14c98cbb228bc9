"""Spectra from any supported file, folder or object, in one schema."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.formats.cfmid import iter_cfmid
from atlas.formats.columns import Columns, key_of
from atlas.formats.fold_pointers import is_fold, read_fold
from atlas.formats.grouping import group_spectra
from atlas.formats.massbank import iter_massbank
from atlas.formats.mgf import iter_mgf
from atlas.formats.msp import iter_msp
from atlas.formats.records import FILE, NO_PEAKS, Record, gather
from atlas.formats.sirius import iter_sirius
from atlas.formats.sources import PathLike, Source, WrongContent, find_sources, pass_over, reading
from atlas.formats.spectrum_fields import KEYS, to_spectra
from atlas.formats.spectrum_tables import iter_table
from atlas.formats.tabular import TABLE_SUFFIXES, is_path, open_frame, open_table
from atlas.spectra.schema import SPECTRA

Item = TypeVar("Item")

BATCH_ROWS = 8192


def _iter_mzml(source: Source) -> Iterator[Record]:
    with warnings.catch_warnings(action="ignore"):  # psims misses a plug-in that only writing needs
        from atlas.formats.mzml import iter_mzml  # pyteomics takes most of a second to import
    return iter_mzml(source)


def _iter_mspred(source: Source) -> Iterator[Record]:
    from atlas.formats.mspred import iter_mspred

    return iter_mspred(source)


_BLOCK_READERS = {".mgf": iter_mgf, ".msp": iter_msp}
_RECORD_READERS: dict[str, Callable[[Source], Iterator[Record]]] = {
    ".mzml": _iter_mzml,
    ".ms": iter_sirius,
    ".mb": iter_massbank,
    ".cfm": iter_cfmid,
    ".hdf5": _iter_mspred,
    ".h5": _iter_mspred,
}
_SUFFIXES = {*_BLOCK_READERS, *_RECORD_READERS, *TABLE_SUFFIXES}
# What tells each format when the extension does not, as with .txt and .log.
_SIGNATURES = {
    ".mgf": r"^\s?BEGIN IONS",
    ".mzml": r"<(indexed)?mzML",
    ".mb": r"^ACCESSION:[\s\S]*^(CH\$|PK\$)",
    ".ms": r"^>(compound|parentmass)\s",
    ".cfm": r"^energy0\s*$|^#PREDICTED BY CFM-ID",
    ".msp": r"^(name|num ?peaks|precursor_?mz):",
}


def read_spectra(source: Any) -> pa.Table:
    """All spectra of a file, a folder, a list of those, an Arrow, pandas or polars table, or matchms spectra.

    Every spectrum gets a unique `spectrum_id` and a `molecule_id`. One that cannot be used stays, with its `problem`.
    """
    if isinstance(source, pa.Table) and source.schema.equals(SPECTRA):
        return group_spectra(source)
    if is_path(source) or hasattr(source, "peaks"):
        source = [source]
    if isinstance(source, Mapping) or hasattr(source, "columns") or not isinstance(source, Iterable):
        batches = _normalise(iter_table(open_frame(source), BATCH_ROWS), "The table")
    elif (items := list(source)) and all(map(is_path, items)):
        batches = iter_spectra(items[0]) if len(items) == 1 else _iter_files(items, BATCH_ROWS)
    else:
        batches = _normalise(gather(map(_matchms_record, items)), "The list of spectra")
    return group_spectra(pa.Table.from_batches(batches, SPECTRA).combine_chunks())


def iter_spectra(path: PathLike, *, batch_rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
    """Stream a file, a zip archive, a folder or a split's fold. Ids are as stated, so may be null or repeated."""
    if is_fold(Path(path)):
        fold = read_fold(Path(path))
        yield from filter(len, map(fold.select, iter_spectra(fold.source, batch_rows=batch_rows)))
    else:
        yield from _iter_files([path], batch_rows)


def _iter_files(paths: list[PathLike], batch_rows: int) -> Iterator[pa.RecordBatch]:
    sources = [source for path in paths for source in find_sources(path, {*_SUFFIXES, ".txt", ".log"})]
    if len({source.name for source in sources}) < len(sources):
        sources = [source if source.archive else Source(source.path, str(source.path)) for source in sources]
    named, with_spectra = set(map(Path, paths)), set[Source]()

    def noted(source: Source, items: Iterator[Item]) -> Iterator[Item]:
        try:
            for item in items:
                with_spectra.add(source)
                yield item
        except WrongContent:
            # A folder of spectra often holds a read-me or a feature table too.
            if len(sources) == 1 or source in with_spectra or (source.path in named and not source.archive):
                raise

    def columns() -> Iterator[Columns]:
        for suffix, group in groupby(sources, _format_of):
            if suffix in _RECORD_READERS:  # often one small record a file, so batches run across files
                yield from gather(record for source in group for record in noted(source, _records(source, suffix)))
            else:
                yield from (
                    part for source in group for part in noted(source, _file_columns(source, suffix, batch_rows))
                )

    for batch in _normalise(columns(), ", ".join(map(str, paths)), many_files=len(sources) > 1):
        for start in range(0, len(batch), batch_rows):
            yield batch.slice(start, batch_rows)
    for source in sources:
        if source not in with_spectra:
            pass_over(source, "MS/MS spectra")


def _format_of(source: Source) -> str:
    if source.suffix in _SUFFIXES:
        return source.suffix
    head = source.head()
    return next((suffix for suffix, mark in _SIGNATURES.items() if re.search(mark, head, re.I | re.M)), "")


def _records(source: Source, suffix: str) -> Iterator[Record]:
    for record in _RECORD_READERS[suffix](source):
        record.fields[FILE] = source.name
        yield record


def _file_columns(source: Source, suffix: str, batch_rows: int) -> Iterator[Columns]:
    reader = _BLOCK_READERS.get(suffix)
    for columns in reader(source) if reader else iter_table(open_table(source, KEYS), batch_rows):
        yield columns | {FILE: pa.repeat(source.name, len(next(iter(columns.values()))))}


def _matchms_record(spectrum: Any) -> Record:
    if spectrum is None:  # what a matchms filter leaves of a spectrum that it rejects
        return Record({"problem": "the spectrum is None"}, arrays=NO_PEAKS)
    if not hasattr(spectrum, "peaks"):
        raise AtlasError(f"A {type(spectrum).__name__} is no spectrum. Give paths, a table or matchms spectra.")
    fields = {key_of(name): str(value) for name, value in spectrum.metadata.items() if value is not None}
    return Record(fields, arrays=(spectrum.peaks.mz, spectrum.peaks.intensities))


def _normalise(chunks: Iterable[Columns], origin: str, *, many_files: bool = False) -> Iterator[pa.RecordBatch]:
    count = 0
    with reading(origin):
        for columns in chunks:
            size = len(next(iter(columns.values())))
            files = columns.get(FILE, pa.nulls(size, pa.string()))
            yield to_spectra(columns, np.arange(count, count + size), files, many_files=many_files)
            count += size
    if not count:
        raise AtlasError(f"{origin} holds no MS/MS spectra. Check that it is whole and is what its extension says.")
