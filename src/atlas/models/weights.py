"""Named NumPy arrays in a versioned safetensors file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from atlas.errors import AtlasError
from atlas.formats.output import atomic_output


def read_weights(path: Path, newest_format: int) -> dict[str, np.ndarray]:
    try:
        arrays = load_file(path)
        found = arrays.pop("format_version").item()
    except (OSError, SafetensorError, KeyError) as error:
        raise AtlasError(f"{path} is missing, damaged, or not a model's weights. Copy it again.") from error
    if found > newest_format:
        raise AtlasError(
            f"{path} has format {found}; this release reads up to {newest_format}. Upgrade spectral-atlas."
        )
    return arrays


def write_weights(path: Path, arrays: Mapping[str, np.ndarray], format_version: int) -> None:
    named = {**arrays, "format_version": np.array([format_version])}
    with atomic_output(path) as stream:
        stream.write(save({name: np.ascontiguousarray(array) for name, array in named.items()}))
