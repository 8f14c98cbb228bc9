"""Prepared arrays on disk, named after what they were made from."""

import hashlib
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

Arrays = dict[str, np.ndarray]


def signature(files: Iterable[Path], *settings: object) -> str:
    """Changes when a file, or a file in a folder, is replaced, and when a setting changes."""
    listed = [file for path in files for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in listed]
    return hashlib.sha256(repr((version("spectral-atlas"), facts, settings)).encode()).hexdigest()[:16]


def cached(path: Path, make: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        arrays = make()
        save_whole(arrays, path)
        return arrays
    return load_file(path)


def save_whole(arrays: Arrays, path: Path) -> None:
    """A killed run leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, partial)
    partial.replace(path)


def pack_text(lines: Iterable[str]) -> np.ndarray:
    return np.frombuffer("".join(f"{line}\0" for line in lines).encode(), np.uint8)


def unpack_text(packed: np.ndarray) -> np.ndarray:
    return np.array(packed.tobytes().decode().split("\0")[:-1], object)
