"""The last step of a build, after which readers see the new atlas."""

import hashlib
from contextlib import ExitStack
from pathlib import Path

from atlas.store import layout
from atlas.store.files import duckdb_faults, flush, record_of, replacing
from atlas.store.manifest import Manifest


def seal(root: Path, manifest: Manifest, scratch: Path) -> None:
    """Write the derived files aside, then rename them into place with the manifest last.

    Once the renames begin, nothing is left that a full disk could stop.
    """
    from atlas.store.catalogue import write_catalogue  # DuckDB is slow to import

    manifest.files.pop(layout.CATALOGUE, None)
    with ExitStack() as stack:  # it unwinds in reverse
        staged = {
            name: stack.enter_context(replacing(root / name, scratch)) for name in (layout.MANIFEST, *layout.DERIVED)
        }
        with duckdb_faults():
            write_catalogue(root, manifest, staged[layout.CATALOGUE])
        manifest.files = dict(
            sorted((manifest.files | {layout.CATALOGUE: record_of(staged[layout.CATALOGUE])}).items())
        )
        for name, content in sealing_texts(Manifest(**manifest.model_dump())).items():  # with every default spelt out
            staged[name].write_bytes(content)
        for path in staged.values():
            flush(path)


def sealing_texts(manifest: Manifest) -> dict[str, bytes]:
    """The files that follow from the manifest alone. The list is in the format of `sha256sum`."""
    content = manifest.to_bytes()
    hashes = {name: record.sha256 for name, record in manifest.files.items()}
    hashes |= dict.fromkeys((layout.MANIFEST, layout.MANIFEST_COPY), hashlib.sha256(content).hexdigest())
    checksums = "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(hashes.items()))
    return {layout.MANIFEST: content, layout.MANIFEST_COPY: content, layout.CHECKSUMS: checksums.encode()}
