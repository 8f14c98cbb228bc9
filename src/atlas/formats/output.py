"""Output files that appear whole or not at all, and in which users' text stays text."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.formats.columns import is_list
from atlas.formats.sources import CODECS, PathLike, format_suffix

_FORMULA_START = r"[=+\-@]"  # a spreadsheet runs a cell that starts with one of these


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


def guard_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Numbers as they are, and all else as one line of text that a spreadsheet will not run."""
    kind = column.type
    if (pa.types.is_primitive(kind) and not pa.types.is_interval(kind)) or pa.types.is_decimal(kind):
        return column
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.array([value and value.hex() for value in column.to_pylist()], pa.string())
    if is_list(column) and not (pa.types.is_nested(kind.value_type) or pa.types.is_binary(kind.value_type)):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    elif pa.types.is_nested(kind) or pa.types.is_interval(kind):
        column = pa.array([json.dumps(value, default=str) for value in column.to_pylist()], pa.string())
    return pc.replace_substring_regex(one_line(column.cast(pa.string())), f"^('* *{_FORMULA_START})", r"'\1")


def unguard_cells(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(text, f"^'('* *{_FORMULA_START})", r"\1")
