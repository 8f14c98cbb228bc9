"""The SQL views and macros over an atlas's Parquet files."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from atlas.chem.adducts import parse_adduct
from atlas.store import layout, schemas
from atlas.store.manifest import Manifest

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": "false"}
# A view cannot ask where its database lies, but DuckDB's default temporary folder is named after the open file.
_FOLDER_OF_CATALOGUE = r"""coalesce(
    getvariable('atlas')::VARCHAR || '/', regexp_replace(current_setting('temp_directory'), '[^/\\]*$', '')
)"""
_SPECTRA = pa.schema(
    [
        *(
            schemas.STRUCTURES.field(name)
            for name in ("structure_id", "tier", "name", "smiles", "inchikey14", "formula")
        ),
        *(("predictor", pa.string()), ("ion_type", pa.string()), ("precursor_mz", pa.float64())),
        *(("mz", schemas.PEAK_VALUES), ("intensity", schemas.PEAK_VALUES)),
    ]
)
_MACROS = (
    "within_ppm(value, target, ppm) AS value BETWEEN target * (1 - ppm / 1e6) AND target * (1 + ppm / 1e6)",
    "mass_window(target, ppm) AS TABLE SELECT * FROM structures WHERE within_ppm(search_mass, target, ppm)",
    "has_fragment(peak_mzs, target, tolerance_da := 0.005) AS "
    "len(list_filter(peak_mzs, lambda peak: abs(peak - target) <= tolerance_da)) > 0",
    "has_loss(peak_mzs, precursor, neutral_loss, tolerance_da := 0.005) AS "
    "has_fragment(peak_mzs, precursor - neutral_loss, tolerance_da := tolerance_da)",
    "tanimoto(a, b) AS bit_count(a::BIT & b::BIT) / greatest(bit_count(a::BIT | b::BIT), 1)",
)


def connect(root: Path, manifest: Manifest) -> duckdb.DuckDBPyConnection:
    """A database in memory with the views of this manifest, which a later `add` leaves as they are."""
    try:
        spill = str(Path(tempfile.gettempdir()) / f"atlas-{uuid.uuid4().hex}")  # made only if a query needs it
    except FileNotFoundError:  # nowhere to write
        spill = ""
    connection = duckdb.connect(config={**_OFFLINE, "temp_directory": spill})
    connection.execute("SET GLOBAL parquet_metadata_cache = true")
    _define(connection, manifest, _text(f"{root}/"))
    return connection


def write_catalogue(root: Path, manifest: Manifest, path: Path) -> None:
    """The same views in a file that DuckDB 1.3 opens, wherever the folder goes. The tables must be under `root`."""
    with duckdb.connect(config=_OFFLINE) as connection:
        connection.execute(f"SET VARIABLE atlas = {_text(root.absolute())}")
        connection.execute(
            f"ATTACH {_text(path)} AS catalogue (TYPE duckdb, STORAGE_VERSION 'v1.3.0', BLOCK_SIZE 16384)"
        )
        connection.execute("USE catalogue")
        _define(connection, manifest, _FOLDER_OF_CATALOGUE)
        connection.execute("USE memory; DETACH catalogue")


def _define(connection: duckdb.DuckDBPyConnection, manifest: Manifest, folder: str) -> None:
    # Brackets keep DuckDB from reading a `*` or a `[` in the folder's name as a pattern.
    connection.execute(rf"CREATE MACRO atlas_file(file) AS regexp_replace({folder}, '[*?[]', '[\0]', 'g') || file")
    for name, query in _views(manifest):
        connection.execute(f"CREATE VIEW {name} AS {query}")
    for macro in _MACROS:
        connection.execute(f"CREATE MACRO {macro}")


def _views(manifest: Manifest) -> Iterator[tuple[str, str]]:
    structures, spectra = [], []
    for tier in (tier for tier in manifest.tiers if tier.shards):
        shards = _scan(shard.path for shard in tier.shards)
        columns = [*schemas.STRUCTURES.names, *(field.name for field in tier.source_fields)]
        structures.append(f"SELECT {', '.join(map(_name, columns))} FROM {shards}")
        for predictor in tier.predictors:
            for ion_type in manifest.ion_types:
                mz, intensity = schemas.spectrum_columns(predictor, ion_type)
                precursor = f"search_mass + {parse_adduct(ion_type).shift!r}::DOUBLE"
                values = [*_SPECTRA.names[:-5], _text(predictor), _text(ion_type), precursor, mz, intensity]
                named = (f"{value} AS {_name(name)}" for value, name in zip(values, _SPECTRA.names, strict=True))
                spectra.append(f"SELECT {', '.join(named)} FROM {shards} WHERE {mz} IS NOT NULL")
    yield "structures", _union(structures) or _no_rows(schemas.STRUCTURES)
    yield "spectra", _union(spectra) or _no_rows(_SPECTRA)
    yield (
        "peaks",
        "SELECT structure_id, predictor, ion_type, mz, precursor_mz - mz AS loss, intensity FROM "
        "(SELECT * REPLACE (unnest(mz) AS mz, unnest(intensity) AS intensity) FROM spectra)",
    )
    measured = [shard.path for library in manifest.libraries for shard in library.shards]
    yield "library", f"SELECT * FROM {_scan(measured)}" if measured else _no_rows(schemas.LIBRARY)
    shared = (f"SELECT * FROM {_scan([layout.shared_file(tier.folder)])}" for tier in manifest.tiers)
    yield "shared", _union(shared) or _no_rows(schemas.DESCRIPTION)
    yield (
        "rejected",
        _union(
            f"SELECT {_text(part.name)} AS part, * FROM {_scan([layout.rejected_file(part.folder)])}"
            for part in manifest.parts
        ),
    )


def _scan(files: Iterable[str]) -> str:
    paths = f"list_transform([{', '.join(map(_text, files))}], lambda shard: atlas_file(shard))"
    return f"read_parquet({paths}, hive_partitioning = false)"


def _union(queries: Iterable[str]) -> str:
    return " UNION ALL BY NAME ".join(queries)


def _no_rows(schema: pa.Schema) -> str:
    with duckdb.connect(config=_OFFLINE) as connection:
        types = connection.from_arrow(schema.empty_table()).types
    columns = (f"NULL::{kind} AS {_name(name)}" for name, kind in zip(schema.names, types, strict=True))
    return f"SELECT {', '.join(columns)} WHERE false"


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'
