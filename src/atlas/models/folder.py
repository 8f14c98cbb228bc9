"""The files of a model folder."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

BUNDLED = Path(__file__).parent / "bundled"
# The `model_sha256` of earlier releases' bundled models: the command that built an atlas with one still repairs it.
EARLIER_BUNDLES = {"29ea6075f68639c73fdbe358e5ba6e7561b20aeb3267c527a6f3876fd42a50f2"}

PREDICTOR_WEIGHTS = "predictor.safetensors"
SEEN_STRUCTURES = "seen.parquet"  # `inchikey14` of every structure that training used
FINGERPRINT_WEIGHTS = "fingerprint.safetensors"
FAMILY_WEIGHTS = "family.safetensors"
FUSION_WEIGHTS = "fusion.safetensors"
CARD = "card.json"  # written last
DROPPED_SPECTRA = "dropped.parquet"


def read_seen(folder: Path) -> pa.Array:
    path = folder / SEEN_STRUCTURES
    seen = pq.ParquetFile(path).read(["inchikey14"])[0] if path.exists() else pa.chunked_array([], pa.string())
    return seen.cast(pa.string()).combine_chunks()
