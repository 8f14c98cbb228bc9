"""The files of a model folder."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

BUNDLED = Path(__file__).parent / "bundled"

PREDICTOR_WEIGHTS = "predictor.safetensors"
SEEN_STRUCTURES = "seen.parquet"  # `inchikey14` of every structure that training used
FINGERPRINT_WEIGHTS = "fingerprint.safetensors"
FUSION_WEIGHTS = "fusion.safetensors"
CARD = "card.json"  # written last
DROPPED_SPECTRA = "dropped.parquet"


def read_seen(folder: Path) -> pa.Array:
    path = folder / SEEN_STRUCTURES
    seen = pq.ParquetFile(path).read(["inchikey14"])[0] if path.exists() else pa.chunked_array([], pa.string())
    return seen.cast(pa.string()).combine_chunks()
