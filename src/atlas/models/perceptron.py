"""The small networks that run at query time. They run on NumPy, and train on torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from atlas.models.weights import Weights

_LAYERS = ("input", "hidden", "output")
_SPREADS = (0.05, 0.03, 0.03)


def forward(weights: Mapping[str, Any], inputs: Any, dropout: Callable[[Any], Any] = lambda values: values) -> Any:
    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name}_bias"]

    hidden = dropout(layer("input", inputs).clip(min=0))
    hidden = hidden + dropout(layer("hidden", hidden).clip(min=0))
    return layer("output", hidden)


def random_weights(sizes: Sequence[int], rng: np.random.Generator) -> Weights:
    """For so many inputs, hidden units and outputs."""
    inputs, width, outputs = sizes
    weights = {}
    for name, shape, spread in zip(_LAYERS, ((inputs, width), (width, width), (width, outputs)), _SPREADS, strict=True):
        weights[name] = rng.normal(0, spread, shape).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(shape[1], np.float32)
    return weights
