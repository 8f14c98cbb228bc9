"""The network that predicts how far each fingerprint bit's log-odds lie from those of its base rate."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from atlas.models.fingerprint_inputs import Encoder, Spectra
from atlas.models.perceptron import forward
from atlas.models.weights import Weights, in_eight_bits, read_weights, write_weights

FORMAT_VERSION = 1
_BESIDE_WEIGHTS = ("vocabulary", "base_log_odds", "calibration")
_CHUNK = 512  # spectra


@dataclass(frozen=True)
class FingerprintNetwork:
    vocabulary: np.ndarray
    weights: Weights
    base_log_odds: np.ndarray  # of each bit among the training molecules
    calibration: np.ndarray  # log-odds = these times (network output, base log-odds, 1)

    @classmethod
    def load(cls, path: Path) -> "FingerprintNetwork":
        arrays = read_weights(path, FORMAT_VERSION)
        return cls(**{name: arrays.pop(name) for name in _BESIDE_WEIGHTS}, weights=arrays)

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in _BESIDE_WEIGHTS}
        write_weights(path, arrays | in_eight_bits(self.weights), FORMAT_VERSION)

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
