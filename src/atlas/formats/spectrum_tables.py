"""Tables of spectra: a row for each spectrum with its peaks in lists, or a row for each peak."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats.columns import Columns, as_numbers, as_text, distinct_rows, is_list, key_of
from atlas.formats.peak_lists import number_lists, to_lists
from atlas.formats.spectrum_fields import FIELDS, KEYS
from atlas.formats.tabular import Tabular
from atlas.spectra.peaks import owners

# In a table of single peaks, the rows that agree in all of these are one spectrum.
_SPECTRUM_FIELDS = (
    *("molecule_id", "feature_id", "spectrum_id", "scan", "precursor_mz", "adduct", "ion_mode"),
    *("energies_ev", "energy", "nce", "seconds", "minutes", "smiles", "inchi", "name"),
)


def iter_table(table: Tabular, batch_rows: int) -> Iterator[Columns]:
    names = {key_of(name): name for name in reversed(table.names) if key_of(name) in KEYS}
    mzs, intensities, pairs, precursor = (
        next((key for key in FIELDS[field] if key in names), "")
        for field in ("mzs", "intensities", "peaks", "precursor_mz")
    )
    has_structure = not names.keys().isdisjoint(FIELDS["smiles"] + FIELDS["inchi"])
    for field, found in (
        ("mzs", mzs or pairs),
        ("intensities", intensities or pairs),
        ("precursor_mz", precursor or has_structure),
    ):
        if not found:
            raise table.lacks(
                repr(field),
                "A table of spectra needs 'mzs', 'intensities' and 'precursor_mz'. "
                "The other formats are MGF, MSP, mzML, MassBank records and SIRIUS .ms.",
            )

    batches: Iterator[pa.RecordBatch] = filter(len, table.batches(list(names.values()), batch_rows))
    if (first := next(batches, None)) is None:
        return
    batches = chain([first], batches)
    if mzs == "mz" and intensities and _are_single_numbers(first[names[mzs]]):
        whole = pa.Table.from_batches(batches)  # a spectrum's rows may lie anywhere
        chunks = iter([_join_peaks({key: whole[name].combine_chunks() for key, name in names.items()}, intensities)])
    else:
        chunks = ({key: batch[name] for key, name in names.items()} for batch in batches)
    for columns in chunks:
        if mzs and intensities:
            columns |= {"mzs": columns[mzs], "intensities": columns[intensities]}
        else:
            columns |= _split_pairs(columns[pairs])
        if intensities.startswith("sqrt"):
            columns["intensityscale"] = pa.repeat("sqrt", len(columns["mzs"]))
        yield columns


def _are_single_numbers(column: pa.Array) -> bool:
    return not is_list(column) and bool(np.isfinite(as_numbers(column)).mean() > 0.5)


def _join_peaks(columns: Columns, intensities: str) -> Columns:
    size = len(columns["mz"])
    labels = [as_text(columns[key]) for field in _SPECTRUM_FIELDS for key in FIELDS[field] if key in columns]
    _, spectra = distinct_rows(pa.nulls(size, pa.string()), *labels)
    order, counts = np.argsort(spectra, kind="stable"), np.bincount(spectra)
    joined = {key: column.take(order[np.cumsum(counts) - counts]) for key, column in columns.items()}
    return joined | {key: to_lists(as_numbers(columns[key])[order], counts) for key in ("mz", intensities)}


def _split_pairs(column: pa.Array) -> Columns:
    """From `[[m/z, intensity], ...]` as nested lists or as text, or from text such as `91.05:20 119.08:100`."""
    if is_list(column):
        pairs = column.flatten()
        if is_list(pairs):
            counts = column.value_lengths().fill_null(0).to_numpy()
            values, offsets = number_lists(pairs)
            values = np.append(values, [np.nan, np.nan])
            starts = np.where(np.diff(offsets) >= 2, offsets[:-1], len(values) - 2)
            return {"mzs": to_lists(values[starts], counts), "intensities": to_lists(values[starts + 1], counts)}
    else:
        column = pc.replace_substring_regex(column.cast(pa.string()), r"[\[\](),:;|]", " ")
    values, offsets = number_lists(column)
    is_mz, counts = (np.arange(len(values)) - offsets[owners(offsets)]) % 2 == 0, np.diff(offsets)
    return {"mzs": to_lists(values[is_mz], (counts + 1) // 2), "intensities": to_lists(values[~is_mz], counts // 2)}
