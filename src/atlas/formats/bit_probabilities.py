"""A user's own predictions of the stored fingerprint's bits."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.formats.tables import MOLECULE_ID_NAMES, read_table
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS

_UNLISTED = 1e-3
_COLUMNS = {"molecule_id": MOLECULE_ID_NAMES, "bit": ("bit_index", "index"), "probability": ("p", "prob")}


def read_bit_probabilities(source: Any) -> dict[str, np.ndarray]:
    """From a table of `molecule_id, bit, probability`. A bit that a molecule has no row for is taken as unlikely."""
    table = read_table(source, _COLUMNS, numeric=("bit", "probability"))
    bits, probabilities = (table[name].cast(pa.float64()).to_numpy() for name in ("bit", "probability"))
    usable = np.isin(bits, np.arange(FINGERPRINT_BITS)) & (probabilities >= 0) & (probabilities <= 1)
    usable &= table["molecule_id"].is_valid().to_numpy()
    if not usable.all():
        raise AtlasError(
            f"Row {np.argmin(usable) + 1} of the bit probabilities needs a molecule id, a bit from 0 to "
            f"{FINGERPRINT_BITS - 1} and a probability from 0 to 1."
        )
    ids = table["molecule_id"].unique()
    matrix = np.full((len(ids), FINGERPRINT_BITS), _UNLISTED, np.float32)
    matrix[pc.index_in(table["molecule_id"], ids).to_numpy(), bits.astype(np.int64)] = probabilities
    return dict(zip(ids.to_pylist(), matrix, strict=True))
