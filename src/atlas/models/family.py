"""The network that estimates, from a fingerprint, how many known natural products are a structure's relatives.

Counting them would compare each candidate with every known one.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atlas.models.perceptron import forward
from atlas.models.weights import Weights, in_eight_bits, read_weights, write_weights
from atlas.structures.fingerprint_bits import BitMatrix

FORMAT_VERSION = 1
_CHUNK = 2048  # fingerprints


@dataclass(frozen=True)
class FamilyNetwork:
    weights: Weights

    @classmethod
    def load(cls, path: Path) -> "FamilyNetwork":
        return cls(read_weights(path, FORMAT_VERSION))

    def save(self, path: Path) -> None:
        write_weights(path, in_eight_bits(self.weights), FORMAT_VERSION)

    def log_counts(self, words: np.ndarray) -> np.ndarray:
        """For each fingerprint, log(1 + relatives) and log(1 + derivatives)."""
        # In single precision a row's rounding depends on its place, which would rank equal fingerprints apart.
        weights = {name: array if name == "input" else array.astype(np.float64) for name, array in self.weights.items()}
        chunks = np.array_split(words, len(words) // _CHUNK + 1)
        return np.concatenate([forward(weights, BitMatrix(chunk)) for chunk in chunks], dtype=np.float32).clip(min=0)
