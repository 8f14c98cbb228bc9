"""Input files: plain, compressed, in a zip archive or in a folder."""

import io
import logging
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from atlas.errors import AtlasError
from atlas.formats import limits

PathLike = str | os.PathLike[str]

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}  # the ones that Arrow reads and writes
_DECOMPRESSORS: dict[str, Any] = {
    ".xz": lzma.open,
    **{suffix: partial(pa.CompressedInputStream, compression=codec) for suffix, codec in CODECS.items()},
}
_BLOCK_CHARACTERS = 2 * limits.MEGABYTE
_PROBE_BYTES = limits.MEGABYTE // 2
_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class WrongContent(AtlasError):
    """The file holds something other than what was asked for. In a folder or an archive, it is passed over."""


def pass_over(source: object, what: str) -> None:
    logging.getLogger("atlas").warning("%s holds no %s, so it was passed over.", source, what)


def format_suffix(name: PathLike) -> str:
    """The extension in lower case, under that of any compression."""
    path = PurePath(os.fspath(name).lower())
    return (path.with_suffix("") if path.suffix in _DECOMPRESSORS else path).suffix


@contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn what libraries raise on a damaged file into a message that names it."""
    try:
        yield
    except _DAMAGE as error:
        raise AtlasError(
            f"{origin} cannot be read ({error}). Check that it is whole and is what its extension says."
        ) from error


@dataclass(frozen=True)
class Source:
    """One file's contents."""

    path: Path
    name: str  # relative to the folder or archive that the user gave
    archive: zipfile.ZipFile | None = None

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.archive else str(self.path)

    @property
    def suffix(self) -> str:
        return format_suffix(self.name)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The decompressed bytes."""
        with reading(self), ExitStack() as stack:
            if self.archive and self.archive.fp:
                try:
                    stream: Any = stack.enter_context(self.archive.open(self.name))
                except RuntimeError as error:  # encrypted, or an unusual compression method
                    raise AtlasError(f"{self} cannot be read ({error}). Unpack the archive first.") from error
                stored: Any = self.archive.fp
            else:
                stored = stream = stack.enter_context(self.path.open("rb"))
            start = stored.tell()
            if decompressor := _DECOMPRESSORS.get(PurePath(self.name).suffix.lower()):
                stream = stack.enter_context(decompressor(stream))
            yield stream if stream is stored else io.BufferedReader(_Expansion(stream, stored, start, self))

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """For the libraries that jump about in a file. What is compressed gets a temporary copy."""
        with self.open() as stream, tempfile.SpooledTemporaryFile(64 * limits.MEGABYTE) as copy:
            if not stream.seekable():
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
            yield stream if stream.seekable() else copy

    def check_expansion(self) -> None:
        """Refuse a file whose very start is out of all proportion, before any work is spent on its records."""
        if self.archive or PurePath(self.name).suffix.lower() in _DECOMPRESSORS:
            with self.open() as stream:
                while isinstance(stream.raw, _Expansion) and stream.raw.consumed < _PROBE_BYTES:
                    if not stream.read(limits.MEGABYTE):
                        break

    def head(self) -> str:
        """The first lines, to tell the format by."""
        with self.open() as stream, _as_text(stream) as text:
            return text.read(limits.MEGABYTE // 16)

    def blocks(self) -> Iterator[str]:
        """The text in blocks of whole lines, each line ending in a line feed."""
        with self.open() as stream, _as_text(stream) as text:
            while block := text.read(_BLOCK_CHARACTERS):
                block += text.readline(limits.LINE_CHARACTERS)
                if "\0" in block and block.count("\0") > 1 + len(block) // 200:
                    raise WrongContent(f"{self} is not UTF-8 text. Save it as UTF-8, or check that it is undamaged.")
                if len(block) - block.rfind("\n", 0, -1) > limits.LINE_CHARACTERS:
                    raise AtlasError(
                        f"{self} has a line longer than the limit of {limits.LINE_CHARACTERS:,} characters. "
                        "Check that it is what its extension says."
                    )
                block = block.replace("\0", "\ufffd")  # C libraries would take it for the end of a value
                yield block if block.endswith("\n") else block + "\n"

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from block[:-1].split("\n")

    def record_too_long(self) -> AtlasError:
        return AtlasError(
            f"{self} has a record longer than the limit of {limits.RECORD_CHARACTERS:,} characters. "
            "Check that its records are separated, and that its spectra are centroided."
        )


def find_sources(path: PathLike, suffixes: Collection[str]) -> list[Source]:
    """The file itself, or in name order the files with these extensions in a folder or a zip archive."""
    path = Path(path)
    if not path.exists():
        raise AtlasError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        found = [Source(file, file.relative_to(path).as_posix()) for file in path.rglob("*") if file.is_file()]
    elif path.suffix.lower() == ".zip":
        with reading(path):
            archive = zipfile.ZipFile(path)  # closes with its last source
        found = [Source(path, member.filename, archive) for member in archive.infolist() if not member.is_dir()]
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise AtlasError(f"{path} is a workbook. Save its sheet as CSV.")
    elif format_suffix(path) in (".tar", ".tgz", ".7z", ".rar"):
        raise AtlasError(f"{path} is an archive other than zip. Unpack it and give the folder.")
    else:
        found = [Source(path, path.name)]
    visible = [source for source in found if not any(part[0] == "." for part in PurePath(source.name).parts)] or found
    chosen = [source for source in visible if source.suffix in suffixes or len(visible) == 1]
    if not chosen:
        raise AtlasError(f"{path} holds no file that ends in {', '.join(sorted(suffixes))}.")
    for source in chosen:
        source.check_expansion()
    return sorted(chosen, key=lambda source: source.name)


def _as_text(stream: IO[bytes]) -> io.TextIOWrapper:
    # A stray byte in one name must neither stop the run nor make two names equal.
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="backslashreplace")


class _Expansion(io.RawIOBase):
    """A decompressing stream that stops as soon as it has grown out of all proportion."""

    def __init__(self, stream: Any, stored: IO[bytes], start: int, source: Source) -> None:
        self._stream, self._stored, self._start, self._source = stream, stored, start, source
        self._size = 0

    @property
    def consumed(self) -> int:
        return self._stored.tell() - self._start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._size += count
        if self._size > limits.EXPANSION_ALLOWANCE + limits.EXPANSION_RATIO * self.consumed:
            raise AtlasError(
                f"{self._source} expands to more than the limit of {limits.EXPANSION_RATIO} times its size. "
                "If it is real data, decompress it first."
            )
        return count
