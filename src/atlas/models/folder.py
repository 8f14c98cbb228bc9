"""The files of a model folder."""

from pathlib import Path

BUNDLED = Path(__file__).parent / "bundled"

PREDICTOR_WEIGHTS = "predictor.safetensors"
SEEN_STRUCTURES = "seen.parquet"  # `inchikey14` of every structure that training used
FINGERPRINT_WEIGHTS = "fingerprint.safetensors"
FUSION_WEIGHTS = "fusion.safetensors"
