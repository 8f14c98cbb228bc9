"""Tables of answers, candidates, scores and results."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from atlas.errors import AtlasError
from atlas.formats.columns import as_label, as_mask, as_numbers, as_text, find_column, is_list, key_of
from atlas.formats.output import atomic_output, check_output, guard_cells, unguard_cells
from atlas.formats.sources import PathLike, find_sources, format_suffix, reading
from atlas.formats.tabular import PARQUET_SUFFIXES, TABLE_SUFFIXES, is_path, open_frame, open_table

MOLECULE_ID_NAMES = ("molecule_id", "feature_id", "query_id", "molecule", "query")
SMILES_NAMES = (
    *("smiles", "canonical_smiles", "normalized_smiles", "isomeric_smiles", "smiles_string", "smi"),
    *("connectivity_smiles", "absolute_smiles", "standard_smiles"),
)
OUTPUT_SUFFIXES = (*TABLE_SUFFIXES, ".mztab")


def read_table(
    source: Any,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Collection[str] | None = None,
    numeric: Collection[str] = (),
) -> pa.Table:
    """A file or a frame, with each of `columns` found under its own name or a synonym, in any case.

    All are required unless `required` names fewer. They come as trimmed text, or as floats if they are in `numeric`;
    an empty cell is null. Lists stay lists, and the other columns follow as they are.
    """
    spellings = {name: (name, *synonyms) for name, synonyms in columns.items()}
    if is_path(source):
        files = find_sources(source, TABLE_SUFFIXES)
        if len(files) > 1:
            raise AtlasError(f"{source} holds {len(files)} tables. Give one of them.")
        tabular = open_table(files[0], {key_of(name) for names in spellings.values() for name in names})
    else:
        tabular = open_frame(source)

    renamed: dict[str, str] = {}
    for name, names in spellings.items():
        if (found := find_column((other for other in tabular.names if other not in renamed), names)) is not None:
            renamed[found] = name
        elif required is None or name in required:
            raise tabular.lacks(repr(name), f"Name one of them {name!r}.")
    others = [name for name in dict.fromkeys(tabular.names) if name and name not in renamed and name not in columns]
    batches = list(tabular.batches([*renamed, *others], 1 << 16))

    result = {}
    with reading(tabular.origin):
        for found in (*renamed, *others):
            name = renamed.get(found, found)
            column = pa.chunked_array([batch[found] for batch in batches] or [pa.array([], pa.string())])
            if is_path(source) and format_suffix(source) not in PARQUET_SUFFIXES and column.type == pa.string():
                column = unguard_cells(as_text(column))
            if name in numeric:
                column = number_column(column, f"{tabular.origin}, column {found!r}")
            elif found in renamed and not is_list(column):
                column = as_text(column)
            result[name] = column
    return pa.table(result).combine_chunks()


def number_column(column: pa.Array | pa.ChunkedArray, origin: str) -> pa.Array:
    """Floats, null for an empty cell. Raises AtlasError for a value that is no number, or could be either of two."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return pa.array(as_numbers(column), from_pandas=True)
    text = as_label(column)
    numbers = as_numbers(text)
    wrong = np.isnan(numbers) & as_mask(text.is_valid())
    if pc.any(pc.match_substring_regex(text, r"\.\d*$")).as_py():  # beside decimal points, a comma may group thousands
        wrong |= as_mask(pc.match_substring_regex(text, r",\d*$"))
    if wrong.any():
        row = int(wrong.argmax())
        raise AtlasError(
            f"{origin}, data row {row + 1}: {text[row].as_py()[:60]!r} is not a plain number. "
            "Write numbers with one kind of decimal mark and no units."
        )
    return pa.array(numbers, from_pandas=True)


def require_values(table: pa.Table, name: str, source: Any) -> None:
    if table[name].null_count:
        row = pc.index(table[name].is_null(), True).as_py()
        raise AtlasError(
            f"{source if is_path(source) else 'The table'}, data row {row + 1}, has no {name}. Fill it in."
        )


def read_candidates(source: Any) -> pa.Table:
    """`molecule_id, smiles` from a table, or from a JSON map of each molecule to its list of SMILES."""
    if is_path(source) and format_suffix(source) == ".json":
        from atlas.formats.candidate_maps import read_candidate_map

        return read_candidate_map(source)
    names = {"molecule_id": (*MOLECULE_ID_NAMES, "spectrum_id"), "smiles": (*SMILES_NAMES, "candidate", "candidates")}
    table = read_table(source, names).select(list(names))
    require_values(table, "molecule_id", source)
    if is_list(lists := table["smiles"].combine_chunks()):
        return pa.table(
            [table["molecule_id"].take(lists.value_parent_indices()), as_text(lists.flatten())], list(names)
        )
    return table


def write_table(table: pa.Table, path: PathLike) -> None:
    """Write Parquet, CSV, TSV or, for a ranking, mzTab-M, as the extension says."""
    if check_output(path, OUTPUT_SUFFIXES) == ".mztab":
        from atlas.formats.mztab import write_mztab

        write_mztab(table, path)
    else:
        write_batches([table], path)


def write_batches(batches: Iterable[pa.RecordBatch | pa.Table], path: PathLike) -> int:
    """Stream Parquet, CSV or TSV, and return how many rows.

    Text files have one line a row, lists joined by `|`, and text that a spreadsheet keeps as text.
    """
    from pyarrow import csv

    suffix = check_output(path, TABLE_SUFFIXES)
    count, writer = 0, None
    with atomic_output(path) as stream, ExitStack() as stack:
        for batch in batches:
            if suffix in PARQUET_SUFFIXES:
                writer = writer or stack.enter_context(pq.ParquetWriter(stream, batch.schema, compression="zstd"))
                writer.write(batch)
            else:
                names = guard_cells(pa.array(batch.column_names, pa.string())).to_pylist()
                cells = pa.table([guard_cells(column) for column in batch.columns], names)
                options = csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
                writer = writer or stack.enter_context(csv.CSVWriter(stream, cells.schema, write_options=options))
                writer.write(cells)
            count += len(batch)
    return count
