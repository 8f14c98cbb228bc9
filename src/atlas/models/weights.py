"""Named NumPy arrays in a versioned safetensors file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from atlas.errors import AtlasError
from atlas.formats.output import atomic_output

Weights = dict[str, np.ndarray]


def read_weights(path: Path, newest_format: int) -> Weights:
    try:
        arrays = load_file(path)
        found = arrays.pop("format_version").item()
    except (OSError, SafetensorError, KeyError) as error:
        raise AtlasError(f"{path} is missing, damaged, or not a model's weights. Copy it again.") from error
    if found > newest_format:
        raise AtlasError(
            f"{path} has format {found}; this release reads up to {newest_format}. Upgrade spectral-atlas."
        )
    for name in [name for name in arrays if f"{name}_scale" in arrays]:
        arrays[name] = arrays[name] * arrays.pop(f"{name}_scale")
    return arrays


def in_eight_bits(weights: Weights) -> Weights:
    """Each matrix rounded, with a scale for each row. `read_weights` multiplies them out."""
    arrays = dict(weights)
    for name in (name for name, array in weights.items() if array.ndim == 2):
        scale = np.abs(weights[name]).max(axis=1, keepdims=True) / np.float32(127) + np.float32(1e-12)
        arrays[name], arrays[f"{name}_scale"] = np.rint(weights[name] / scale).astype(np.int8), scale
    return arrays


def write_weights(path: Path, arrays: Mapping[str, np.ndarray], format_version: int) -> None:
    named = {**arrays, "format_version": np.array([format_version])}
    with atomic_output(path) as stream:
        stream.write(save({name: np.ascontiguousarray(array) for name, array in named.items()}))
