"""Writing spectra as MGF, MSP or a table."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import parse_adduct
from atlas.formats.columns import as_text, distinct_rows, first_of, is_list
from atlas.formats.output import atomic_output, check_output, one_line
from atlas.formats.peak_lists import to_lists
from atlas.formats.sources import PathLike
from atlas.formats.tables import write_batches
from atlas.formats.tabular import TABLE_SUFFIXES

SPECTRUM_SUFFIXES = (".mgf", ".msp")

# Each column's key in MGF and in MSP. Any other column is written under its own name.
_KEYS = {
    "spectrum_id": ("TITLE", "DB#"),
    "precursor_mz": ("PEPMASS", "PRECURSORMZ"),
    "adduct": ("ADDUCT", "PRECURSORTYPE"),
    "collision_energies_ev": ("COLLISION_ENERGY", "COLLISIONENERGY"),
    "instrument": ("INSTRUMENT_TYPE", "INSTRUMENTTYPE"),
    "retention_time_s": ("RTINSECONDS", "RTINSECONDS"),
}
_UNWRITTEN = ("row", "source", "problem", "polarity", "mzs", "intensities")


def write_spectra(batches: Iterable[pa.RecordBatch], path: PathLike) -> int:
    """Write batches that have `mzs`, linear `intensities` and any other columns of SPECTRA; returns how many rows."""
    suffix = check_output(path, (*SPECTRUM_SUFFIXES, *TABLE_SUFFIXES))
    if suffix in TABLE_SUFFIXES:
        return write_batches(batches, path)
    count = 0
    with atomic_output(path) as stream:
        for batch in filter(len, batches):
            stream.write("".join(_records(batch, is_mgf=suffix == ".mgf").to_pylist()).encode())
            count += len(batch)
    return count


def _records(batch: pa.RecordBatch, *, is_mgf: bool) -> pa.Array:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    values: dict[str, Any] = {"name": None}  # an MSP record opens with its name
    values |= {name: column for name, column in columns.items() if name not in _UNWRITTEN}
    names = first_of(columns, ["name"] if is_mgf else ["name", "spectrum_id"], len(batch), read=as_text)
    values["name"] = names if is_mgf else names.fill_null("Unknown")
    if is_list(energies := values.get("collision_energies_ev", names)):
        values["collision_energies_ev"] = _join(pc.binary_join(energies.cast(pa.list_(pa.string())), ", "), " eV")

    spellings, positions = distinct_rows(*(first_of(columns, [name], len(batch)) for name in ("adduct", "polarity")))
    charges = [parse_adduct(adduct).charge if adduct else int(polarity or 0) for adduct, polarity in spellings]
    values["ionmode"] = pa.array([("positive" if z > 0 else "negative") if z else None for z in charges]).take(
        positions
    )
    if is_mgf:
        values["charge"] = pa.array([f"{abs(z)}{'+' if z > 0 else '-'}" if z else None for z in charges]).take(
            positions
        )

    lines = []
    for name, column in values.items():
        key = _KEYS[name][not is_mgf] if name in _KEYS else name.upper()
        lines.append(_join(f"{key}=" if is_mgf else f"{key}: ", one_line(as_text(column)), "\n").fill_null(""))
    mzs, intensities = columns["mzs"], columns["intensities"]
    counts = mzs.value_lengths().fill_null(0)
    peak_lines = _join(
        mzs.flatten().cast(pa.string()), " " if is_mgf else "\t", intensities.flatten().cast(pa.string()), "\n"
    )
    peaks = pc.binary_join(to_lists(peak_lines, counts.to_numpy()), "")
    if is_mgf:
        return _join("BEGIN IONS\n", *lines, peaks, "END IONS\n\n")
    return _join(*lines, "Num Peaks: ", counts.cast(pa.string()), "\n", peaks, "\n")


def _join(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
