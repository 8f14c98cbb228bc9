"""The columns of an atlas's tables."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from atlas.store.layout import spectra_key

OWN_PREDICTOR = "atlas"
MEASURED = "measured"  # the key of a library shard's index
PEAK_VALUES = pa.list_(pa.float32())

# What sources say of a structure. A tier's count columns and kept columns follow these.
DESCRIPTION = pa.schema(
    [
        ("structure_id", pa.int64()),
        ("tier", pa.string()),
        ("identifiers", pa.list_(pa.string())),  # of every merged row, in input order
        ("name", pa.string()),
        ("other_names", pa.list_(pa.string())),
    ]
)
CHEMISTRY = pa.schema(
    [
        ("smiles", pa.string()),
        ("inchikey14", pa.string()),
        ("tautomer_hash", pa.int64()),  # equal for tautomers, and for little else
        ("formula", pa.string()),
        ("mass", pa.float64()),
        ("search_mass", pa.float64()),
        ("charge", pa.int8()),
    ]
)
FINGERPRINT = pa.field("fingerprint", pa.binary())
STRUCTURES = pa.schema([*DESCRIPTION, *CHEMISTRY, FINGERPRINT, ("seen", pa.bool_())])

LIBRARY = pa.schema(
    [
        ("library_id", pa.int64()),
        ("library", pa.string()),
        ("name", pa.string()),
        *CHEMISTRY,
        FINGERPRINT,
        ("adduct", pa.string()),
        ("polarity", pa.int8()),
        ("precursor_mz", pa.float64()),  # calculated
        ("spectrum_count", pa.int32()),
        ("mz", PEAK_VALUES),
        ("intensity", PEAK_VALUES),
    ]
)
REJECTED = pa.schema(
    [
        ("kind", pa.string()),  # structure, prediction or spectrum
        ("file", pa.string()),
        ("row", pa.int64()),  # the record's position in that file, from 0
        ("identifier", pa.string()),
        ("smiles", pa.string()),
        ("reason", pa.string()),
    ]
)
LOOKUP = pa.schema([("key", pa.int64()), ("structure_id", pa.int64())])


def spectrum_columns(predictor: str, ion_type: str) -> tuple[str, str]:
    """The names of the m/z column and of the square-root intensity column."""
    key = spectra_key(predictor, ion_type)
    return f"{key}_mz", f"{key}_intensity"


def source_fields(count_columns: Iterable[str], kept_columns: Iterable[str]) -> list[pa.Field]:
    return [
        *(pa.field(name, pa.int64()) for name in count_columns),
        *(pa.field(name, pa.string()) for name in kept_columns),
    ]


def spectrum_fields(predictors: Iterable[str], ion_types: list[str]) -> list[pa.Field]:
    names = (name for key in predictors for ion_type in ion_types for name in spectrum_columns(key, ion_type))
    return [pa.field(name, PEAK_VALUES) for name in names]


def text_keys(texts: Iterable[str], *, identifiers: bool = False) -> np.ndarray:
    """The lookup table's key for each SMILES or InChIKey block, or for each identifier."""
    prefix = "id:" if identifiers else ""
    digests = b"".join([hashlib.blake2b((prefix + text).encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<i8")
