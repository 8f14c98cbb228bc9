"""Output files that appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.formats.sources import CODECS, PathLike, format_suffix


def check_output(path: PathLike, suffixes: tuple[str, ...]) -> str:
    """The path's format extension. Call it before long work, so that a wrong name fails at once."""
    path = Path(path)
    if path.is_dir():
        raise AtlasError(f"{path} is a folder. Give a file name that ends in {', '.join(suffixes)}.")
    if format_suffix(path) not in suffixes or path.suffix.lower() == ".xz":
        raise AtlasError(f"{path} must end in {', '.join(suffixes)}, with {', '.join(CODECS)} after it to compress.")
    return format_suffix(path)


@contextmanager
def atomic_output(path: PathLike) -> Iterator[pa.NativeFile]:
    """A binary stream, compressed as the extension says, that replaces `path` once the block has ended well."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with pa.output_stream(str(partial), CODECS.get(path.suffix.lower())) as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        raise AtlasError(f"{path} cannot be written: {error}") from error
    finally:
        if partial.exists():
            partial.unlink()


def one_line(text: pa.Array) -> pa.Array:
    """The text with a space for each line break and tab, so that a value cannot begin a field or a record."""
    return pc.replace_substring_regex(text, r"[\x00-\x1f\x{85}\x{2028}\x{2029}]+", " ")
