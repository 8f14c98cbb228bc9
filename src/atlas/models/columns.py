"""The columns of a stored row that come from the model."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from atlas.models.folder import read_seen
from atlas.store.manifest import Manifest
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns
from atlas.store.shards import quantise

if TYPE_CHECKING:
    from atlas.models.predictor import Predictor


def predict_columns(smiles: Sequence[str], folder: Path, manifest: Manifest, device: str = "auto") -> pa.Table:
    """The spectra of standardised SMILES as an atlas with these settings stores them. Only calling it loads torch."""
    spectra = _predictor(folder, manifest.model_sha256, device).predict(
        smiles, ion_types=manifest.ion_types, energies_ev=manifest.energies_ev, top=manifest.top_peaks
    )
    columns: dict[str, pa.Array] = {}
    for ion_type, peaks in spectra.items():
        columns |= dict(zip(spectrum_columns(OWN_PREDICTOR, ion_type), quantise(peaks).to_arrow(), strict=True))
    return pa.table(columns)


def seen_column(inchikey14: pa.Array | pa.ChunkedArray, folder: Path) -> pa.Array | pa.ChunkedArray:
    """Whether the model was trained on each structure."""
    return pc.is_in(inchikey14, read_seen(folder))


@lru_cache(maxsize=1)
def _predictor(folder: Path, model_sha256: str, device: str) -> "Predictor":
    """The hash tells apart models that have stood in the same folder."""
    from atlas.models.predictor import Predictor

    return Predictor.load(folder, device=device)
