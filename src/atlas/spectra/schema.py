"""The table of measured spectra that every reader gives and every later stage takes."""

import pyarrow as pa
import pyarrow.compute as pc

SPECTRA = pa.schema(
    [
        ("row", pa.int64()),  # the record's position in its source, from 0
        ("molecule_id", pa.string()),
        ("spectrum_id", pa.string()),
        ("precursor_mz", pa.float64()),
        ("adduct", pa.string()),  # in its canonical spelling
        ("polarity", pa.int8()),  # 1 or -1
        ("mzs", pa.list_(pa.float64())),  # ascending
        ("intensities", pa.list_(pa.float32())),  # linear, above zero
        ("collision_energies_ev", pa.list_(pa.float32())),  # several for a merged acquisition
        ("instrument", pa.string()),
        ("retention_time_s", pa.float64()),
        ("smiles", pa.string()),
        ("formula", pa.string()),
        ("name", pa.string()),
        ("source", pa.string()),
        ("fold", pa.string()),
        ("problem", pa.string()),  # why the record cannot be used; null when it can
    ]
)


def with_column(spectra: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """A table of this schema with one column replaced."""
    field = SPECTRA.field(name)
    return spectra.set_column(SPECTRA.get_field_index(name), field, values.cast(field.type))


def doubtfully_positive(spectra: pa.Table) -> pa.ChunkedArray:
    """Positive with no adduct to confirm it, so that ranking may find the spectrum to be negative."""
    return pc.and_(spectra["adduct"].is_null(), pc.equal(spectra["polarity"].fill_null(0), 1))
