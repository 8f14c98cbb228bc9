"""The network that predicts fingerprint bits from a spectrum. It runs on NumPy, and trains on torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from atlas.models.fingerprint_inputs import Encoder, Spectra
from atlas.models.weights import read_weights, write_weights

FORMAT_VERSION = 1
LAYERS = ("input", "hidden", "output")
_CHUNK = 512  # spectra


def forward(weights: Mapping[str, Any], inputs: Any, dropout: Callable[[Any], Any] = lambda values: values) -> Any:
    """How far each bit's log-odds lie from those of its base rate."""

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name}_bias"]

    hidden = dropout(layer("input", inputs).clip(min=0))
    hidden = hidden + dropout(layer("hidden", hidden).clip(min=0))
    return layer("output", hidden)


@dataclass(frozen=True)
class FingerprintNetwork:
    vocabulary: np.ndarray
    weights: dict[str, np.ndarray]
    base_log_odds: np.ndarray  # of each bit among the training molecules
    calibration: np.ndarray  # log-odds = these times (network output, base log-odds, 1)

    @classmethod
    def load(cls, path: Path) -> "FingerprintNetwork":
        arrays = read_weights(path, FORMAT_VERSION)
        weights = {name: arrays[name] * arrays[f"{name}_scale"] for name in LAYERS}
        weights |= {f"{name}_bias": arrays[f"{name}_bias"] for name in LAYERS}
        return cls(arrays["vocabulary"], weights, arrays["base_log_odds"], arrays["calibration"])

    def save(self, path: Path) -> None:
        """Matrices are stored in 8 bits, with a scale for each row."""
        arrays = {"vocabulary": self.vocabulary, "base_log_odds": self.base_log_odds, "calibration": self.calibration}
        for name in LAYERS:
            scale = np.abs(self.weights[name]).max(axis=1, keepdims=True) / np.float32(127) + np.float32(1e-12)
            arrays[name], arrays[f"{name}_scale"] = np.rint(self.weights[name] / scale).astype(np.int8), scale
            arrays[f"{name}_bias"] = self.weights[f"{name}_bias"]
        write_weights(path, arrays, FORMAT_VERSION)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.vocabulary)

    def log_odds(self, spectra: Spectra) -> np.ndarray:
        """Calibrated, with a row for each spectrum and a column for each bit."""
        gain, base_gain, offset = self.calibration
        result = np.empty((spectra.peaks.size, len(self.base_log_odds)), np.float32)
        for start in range(0, len(result), _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, len(result)))
            chunk = Spectra(spectra.peaks.take(rows), spectra.bare_ion_mz[rows], spectra.polarity[rows])
            result[rows] = gain * forward(self.weights, self.encoder(chunk)) + (base_gain * self.base_log_odds + offset)
        return result
