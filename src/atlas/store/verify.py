"""Finding the files of an atlas that are not what its manifest says."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.formats.fold_pointers import sha256_of
from atlas.store import layout, schemas
from atlas.store.manifest import DamagedFile, Library, Manifest, Shard, Tier, read_manifest
from atlas.store.reader import size_fault
from atlas.store.sealing import sealing_texts
from atlas.store.shards import SortedFile, numbers
from atlas.workers import Workers


def surviving_manifest(root: Path) -> Manifest:
    """The manifest, or its copy if it is missing or damaged."""
    try:
        return read_manifest(root)
    except AtlasError as damage:
        if (root / layout.MANIFEST).exists() and not isinstance(damage, DamagedFile):
            raise
        try:
            return read_manifest(root, layout.MANIFEST_COPY)
        except AtlasError:
            raise damage from None


def verify_atlas(root: Path) -> dict[str, str]:
    """The fault of each file that has one: in its size, hash, schema, order, or an index's fit to its shard."""
    manifest = surviving_manifest(root)
    faults = damaged_files(root, manifest)
    workers = Workers()
    for part in manifest.parts:
        expected = {layout.rejected_file(part.folder): schemas.REJECTED}
        if isinstance(part, Tier):
            expected[layout.lookup_file(part.folder)] = schemas.LOOKUP
            expected[layout.shared_file(part.folder)] = pa.schema([*schemas.DESCRIPTION, *part.source_fields])
        expected |= dict.fromkeys((shard.path for shard in part.shards), manifest.schema_of(part))
        for name, schema in expected.items():
            if name not in manifest.files:
                faults[name] = "is not listed in the manifest"
            elif name not in faults and not _file(root, manifest, name).metadata.schema.to_arrow_schema().equals(
                schema
            ):
                faults[name] = "has other columns than the manifest gives it"

        previous_high = -np.inf
        for shard in part.shards:
            if shard.path not in faults and (fault := _shard_fault(root, manifest, part, shard, previous_high)):
                faults[shard.path] = fault
            previous_high = shard.high
            for name in shard.indexes.values():
                if name not in faults and (size := workers.call("faiss", _index_size, root / name)) != shard.rows:
                    faults[name] = f"has {size:,} spectra, and its shard has {shard.rows:,}"
    return faults


def damaged_files(root: Path, manifest: Manifest) -> dict[str, str]:
    """By size and hash alone."""

    def fault(name: str) -> str | None:
        if found := size_fault(root / name, manifest.files[name].size):
            return found
        return None if sha256_of(root / name) == manifest.files[name].sha256 else "does not match its checksum"

    with ThreadPoolExecutor(4) as threads:
        faults = dict(zip(manifest.files, threads.map(fault, manifest.files), strict=True))
    for name, content in sealing_texts(manifest).items():
        same = (root / name).is_file() and (root / name).read_bytes() == content
        faults[name] = None if same else size_fault(root / name, len(content)) or "does not match its checksum"
    return {name: found for name, found in faults.items() if found}


def _shard_fault(
    root: Path, manifest: Manifest, part: Tier | Library, shard: Shard, previous_high: float
) -> str | None:
    columns = ["structure_id", "search_mass"] if isinstance(part, Tier) else ["library_id", "precursor_mz"]
    ids, values = map(numbers, _file(root, manifest, shard.path).read(columns).select(columns).columns)
    if not np.array_equal(ids, shard.first_id + np.arange(shard.rows)):
        return "has other rows than the manifest gives it"
    if np.any(np.diff(values, prepend=previous_high) < 0) or (values[0], values[-1]) != (shard.low, shard.high):
        return f"is not in order of {columns[1]}"
    return None


def _file(root: Path, manifest: Manifest, name: str) -> SortedFile:
    return SortedFile(root / name, manifest.files[name], "")


def _index_size(path: Path) -> int:
    from atlas.store.indexes import index_size  # FAISS is for the workers

    return index_size(path)
