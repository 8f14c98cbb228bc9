"""An atlas's spectra and structures, written for other tools."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import parse_adduct
from atlas.errors import AtlasError
from atlas.formats import tool_inputs
from atlas.formats.output import check_output
from atlas.formats.sources import PathLike, format_suffix
from atlas.formats.spectrum_files import SPECTRUM_SUFFIXES, write_spectra
from atlas.formats.tables import write_batches
from atlas.formats.tabular import TABLE_SUFFIXES
from atlas.spectra.peaks import Peaks
from atlas.store import schemas
from atlas.store.reader import ShardedTable, Store

_BATCH_ROWS = 5000
_LABELS = ("name", "smiles", "formula", "inchikey14")
_LISTED = ("structure_id", "tier", "identifiers", *_LABELS, "mass", "charge")


def export(
    store: Store,
    path: PathLike,
    *,
    where: str | None = None,
    ion_types: Sequence[str] = (),
    predictor: str = schemas.OWN_PREDICTOR,
    library: bool = False,
    tool: str | None = None,
) -> int:
    """Write spectra (.mgf, .msp) or structures (.smi, .csv, .tsv, .parquet, or a tool's input); returns how many.

    `where` is an SQL condition on the columns of the view `structures`, with those of `spectra` for the chosen
    predictor, or on those of `library`. It may also be a whole query that gives `structure_id` or `library_id`.
    """
    if Path(path).resolve().is_relative_to(store.root.resolve()):
        raise AtlasError(f"{path} is inside the atlas. Choose another path.")
    if tool not in (None, *tool_inputs.TOOLS):
        raise AtlasError(f"There is no layout for {tool!r}. Choose from: {', '.join(tool_inputs.TOOLS)}.")
    suffix = format_suffix(path) if tool else check_output(path, (*SPECTRUM_SUFFIXES, ".smi", *TABLE_SUFFIXES))
    try:
        ions = list(dict.fromkeys(parse_adduct(name).name for name in ion_types))
    except ValueError as error:
        raise AtlasError(str(error)) from error

    if library:
        if tool or suffix == ".smi":
            raise AtlasError("A library is written as spectra. Give a file that ends in .mgf, .msp or .parquet.")
        if not len(store.library):
            raise AtlasError(f"{store.root} has no library. Add one with `atlas add --library`.")
        return write_spectra(_some(_measured(store, where, ions), path), path)
    if predictor not in store.manifest.predictors:
        raise AtlasError(f"The atlas has no predictor {predictor!r}. It has: {', '.join(store.manifest.predictors)}.")
    chosen = None if where is None else _select_spectra(store, where, predictor)
    if suffix in SPECTRUM_SUFFIXES and not tool:
        if unknown := [ion for ion in ions if ion not in store.manifest.ion_types]:
            raise AtlasError(f"The atlas has no {unknown[0]} spectra. It has: {', '.join(store.manifest.ion_types)}.")
        return write_spectra(_some(_predicted(store, chosen, predictor, ions or store.manifest.ion_types), path), path)

    ids = None if chosen is None else chosen["structure_id"].to_numpy()
    if tool or suffix == ".smi":
        batches = _some(_rows(store.structures, ids, tool_inputs.COLUMNS), path)
        return tool_inputs.write_tool_input(batches, path, tool or "smiles", ions, store.manifest.energies_ev)
    return write_batches(_some(_rows(store.structures, ids, [*_LISTED, *store.manifest.source_columns]), path), path)


def _some(batches: Iterator[pa.RecordBatch], path: PathLike) -> Iterator[pa.RecordBatch]:
    filled = filter(len, batches)
    if (first := next(filled, None)) is None:
        raise AtlasError(f"Nothing matches, so {path} was not written. Loosen the condition.")
    yield first
    yield from filled


def _select_spectra(store: Store, where: str, predictor: str) -> pa.Table:
    """The `structure_id` and `ion_type` of the rows that meet the condition."""
    joined = (
        "structures LEFT JOIN (SELECT structure_id, predictor, ion_type, precursor_mz, mz, intensity FROM spectra "
        f"WHERE predictor = '{predictor}') AS spectra USING (structure_id)"  # a key in the manifest, so a plain word
    )
    return _select(store, "structure_id, ion_type", joined, where, "structure_id")


def _select(store: Store, columns: str, rows: str, where: str, key: str) -> pa.Table:
    import duckdb

    from atlas.store.catalogue import connect

    condition = where.strip().rstrip(";")
    if re.match(r"(select|with|from)\b", condition, re.IGNORECASE):
        condition = f"{key} IN (SELECT chosen.{key} FROM ({condition}\n) AS chosen)"
    try:
        with connect(store.root, store.manifest) as connection:
            return connection.sql(f"SELECT {columns} FROM {rows} WHERE ({condition}\n)").to_arrow_table()
    except duckdb.Error as error:
        raise AtlasError(f"The condition {where!r} cannot be used: {error}") from error


def _rows(table: ShardedTable, ids: np.ndarray | None, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The rows with these ids, or all, in order of id and a few at a time."""
    ids = None if ids is None else np.unique(ids)
    for shard in table.shards():
        wanted = np.arange(shard.first_id, shard.first_id + shard.rows)
        if ids is not None:
            wanted = ids[slice(*np.searchsorted(ids, (shard.first_id, shard.first_id + shard.rows)))]
        for start in range(0, len(wanted), _BATCH_ROWS):
            yield from table.read_ids(wanted[start : start + _BATCH_ROWS], columns).combine_chunks().to_batches()


def _linear_peaks(mzs: pa.Array, square_roots: pa.Array) -> dict[str, pa.Array]:
    peaks = Peaks.from_arrow(mzs, square_roots)
    return dict(zip(("mzs", "intensities"), peaks._replace(intensity=peaks.intensity**2).to_arrow(), strict=True))


def _predicted(store: Store, chosen: pa.Table | None, predictor: str, ions: Sequence[str]) -> Iterator[pa.RecordBatch]:
    energies = pa.scalar(
        store.manifest.energies_ev if predictor == schemas.OWN_PREDICTOR else None, schemas.PEAK_VALUES
    )
    for ion in ions:
        ids = None if chosen is None else chosen.filter(pc.equal(chosen["ion_type"], ion))["structure_id"].to_numpy()
        mz, intensity = schemas.spectrum_columns(predictor, ion)
        for rows in _rows(
            store.structures, ids, ["structure_id", "identifiers", *_LABELS, "search_mass", mz, intensity]
        ):
            rows = rows.filter(pc.greater(rows[mz].value_lengths(), 0))
            molecules = pc.binary_join_element_wise("s", rows["structure_id"].cast(pa.string()), "")
            yield pa.record_batch(
                {
                    "molecule_id": molecules,
                    "spectrum_id": pc.binary_join_element_wise(molecules, ion, "_"),
                    "precursor_mz": parse_adduct(ion).mz(rows["search_mass"].to_numpy()).round(6),
                    "adduct": pa.repeat(ion, len(rows)),
                    **{name: rows[name] for name in (*_LABELS, "identifiers")},
                    "collision_energies_ev": pa.repeat(energies, len(rows)),
                    "predictor": pa.repeat(predictor, len(rows)),
                    **_linear_peaks(rows[mz], rows[intensity]),
                }
            )


def _measured(store: Store, where: str | None, adducts: Sequence[str]) -> Iterator[pa.RecordBatch]:
    ids = None if where is None else _select(store, "library_id", "library", where, "library_id")[0].to_numpy()
    kept = ["precursor_mz", "adduct", *_LABELS, "library", "spectrum_count"]
    for rows in _rows(store.library, ids, ["library_id", *kept, "mz", "intensity"]):
        if adducts:
            rows = rows.filter(pc.is_in(rows["adduct"], pa.array(adducts)))
        yield pa.record_batch(
            {
                "spectrum_id": pc.binary_join_element_wise("l", rows["library_id"].cast(pa.string()), ""),
                **{name: rows[name] for name in kept},
                **_linear_peaks(rows["mz"], rows["intensity"]),
            }
        )
