"""The HDF5 files of ms-pred (ICEBERG and GLACIER)."""

from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from atlas.errors import AtlasError
from atlas.formats import limits
from atlas.formats.records import NO_PEAKS, Record
from atlas.formats.sources import Source

_FLOAT_COLUMNS = ("probs", "masses", "masses_no_adduct", "intens")  # those that are flagged, in this order
_ATTRIBUTES = {"root_canonical_smiles": "smiles", "adduct": "adduct", "collision_energy": "collisionenergy"}
_LEAF_DEPTH = 3  # name, perhaps an InChIKey, energy


def iter_mspred(source: Source) -> Iterator[Record]:
    with source.open_seekable() as stream:
        try:
            with h5py.File(stream, "r") as file:
                root_flags = dict(file.attrs)
                for leaf in _leaves(file, _LEAF_DEPTH):
                    yield _record(leaf, root_flags)
        except (LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise AtlasError(f"{source} is not a whole ms-pred file ({error}). Write it again.") from error


def _leaves(group: h5py.Group, depth: int) -> Iterator[h5py.Group]:
    for name in group:
        # Links are not followed: they can lead in circles, or into other files.
        if name == "__predspec_manifest__" or not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        if isinstance(child := group[name], h5py.Group):
            if name.startswith("collision") or "f" in child:
                yield child
            elif depth > 1:
                yield from _leaves(child, depth - 1)


def _record(leaf: h5py.Group, root_flags: Mapping[str, Any]) -> Record:
    attributes = dict(leaf.attrs)
    fields = {key: _text(attributes[name]) for name, key in _ATTRIBUTES.items() if name in attributes}
    fields |= {"spectrumid": leaf.name.lstrip("/"), "intensityscale": "sqrt"}  # the models learn square roots
    flags = attributes if attributes.get("override") else root_flags
    columns = [name for name in _FLOAT_COLUMNS if flags.get(name)]
    data = leaf.get("f")
    if "masses" not in columns or "intens" not in columns or data is None:
        problem = "no masses and intensities are stored: predict without binning"
    elif data.ndim != 2 or data.shape[1] < len(columns):
        problem = "the stored columns are fewer than the flags say"
    else:
        rows = min(int(attributes.get("main_rows", len(data))), limits.PEAKS_PER_SPECTRUM + 1)
        values = np.asarray(data[:rows, : len(columns)], np.float64)
        return Record(fields, arrays=(values[:, columns.index("masses")], values[:, columns.index("intens")]))
    return Record({**fields, "problem": problem}, arrays=NO_PEAKS)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
