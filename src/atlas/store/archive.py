"""An atlas as one `.tar.zst` file."""

import shutil
import tarfile
import tempfile
from pathlib import Path

import zstandard

from atlas.errors import AtlasError
from atlas.store import layout
from atlas.store.files import replacing
from atlas.store.manifest import DamagedFile, Manifest, read_manifest
from atlas.store.sealing import sealing_texts
from atlas.store.verify import damaged_files

_LARGEST_MANIFEST = 2**28


def pack(root: Path, archive: Path) -> None:
    """The manifest comes first, so that unpacking can judge each file before it writes it."""
    manifest = read_manifest(root)
    if archive.exists():
        raise AtlasError(f"{archive} already exists. Remove it, or choose another name.")
    for name, fault in damaged_files(root, manifest).items():
        raise DamagedFile(root / name, fault)
    archive.parent.mkdir(parents=True, exist_ok=True)
    compressor = zstandard.ZstdCompressor(threads=-1, write_checksum=True)
    with (
        replacing(archive, archive.parent) as temporary,
        zstandard.open(temporary, "wb", compressor) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        for name, size in _sizes(manifest).items():
            member = tarfile.TarInfo(name)
            member.size = size
            with (root / name).open("rb") as file:
                tar.addfile(member, file)


def unpack(archive: Path, target: Path) -> None:
    """The target appears only once every file has been checked against the manifest."""
    target = target.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise AtlasError(f"{target} already holds something. Choose a new or empty folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        staged = Path(scratch) / "atlas"
        staged.mkdir()
        try:
            with zstandard.open(archive, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                manifest = _extract(tar, staged)
            for name, fault in damaged_files(staged, manifest).items():
                raise DamagedFile(Path(name), fault)
        except (DamagedFile, tarfile.TarError, zstandard.ZstdError) as error:
            cause = f"{error.path.name} {error.fault}" if isinstance(error, DamagedFile) else error
            raise AtlasError(
                f"{archive} is cut short, damaged, or not what `atlas pack` writes ({cause}). Copy it again."
            ) from error
        target.mkdir(exist_ok=True)
        for path in sorted(staged.iterdir(), key=lambda path: path.name == layout.MANIFEST):
            shutil.move(path, target)


def _extract(tar: tarfile.TarFile, folder: Path) -> Manifest:
    """Only plain files that the manifest lists are written, and its paths cannot leave the folder."""
    manifest = None
    sizes: dict[str, int] = {}
    for member in tar:
        if manifest:
            expected = sizes.pop(member.name, None) == member.size
        else:
            expected = member.name == layout.MANIFEST and member.size < _LARGEST_MANIFEST
        if not (expected and member.isfile() and (content := tar.extractfile(member))):
            raise tarfile.ReadError(f"it has an unexpected entry, {member.name!r}")
        (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / member.name).open("wb") as file:
            shutil.copyfileobj(content, file)
        if not manifest:
            manifest = read_manifest(folder)
            sizes = _sizes(manifest)
    if not manifest:
        raise tarfile.ReadError("it is empty")
    return manifest


def _sizes(manifest: Manifest) -> dict[str, int]:
    sizes = {name: len(content) for name, content in sealing_texts(manifest).items()}
    return sizes | {name: record.size for name, record in manifest.files.items()}
