"""Whole columns of users' values, turned into text and numbers."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Columns = dict[str, pa.Array]

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
# The minus sign, and thousands separators where a decimal mark of the other kind shows what they are.
_TYPESET_NUMBERS = (
    (r"^\x{2212}", "-"),
    (r"(\d)[\x{a0}\x{202f}'](\d{3})", r"\1\2"),
    (r"^(-?\d{1,3})(?:,(\d{3}))?,(\d{3}\.\d+)$", r"\1\2\3"),
    (r"^(-?\d{1,3})(?:\.(\d{3}))?\.(\d{3},\d+)$", r"\1\2\3"),
)
_PLACEHOLDERS = ("", "n/a", "na", "#n/a", "nan", "none", "null", "unknown", "-", "?")


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    """A column or field name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def find_column(names: Iterable[str], synonyms: Iterable[str]) -> str | None:
    """The name that matches the earliest synonym."""
    by_key = {key_of(name): name for name in reversed(list(names))}
    return next((by_key[key] for key in map(key_of, synonyms) if key in by_key), None)


def is_list(array: pa.Array | pa.ChunkedArray) -> bool:
    kind = array.type
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def null_where(array: pa.Array, mask: Any) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, array.type), array)


def as_text(array: pa.Array) -> pa.Array:
    """Trimmed text, null where there is none."""
    if is_list(array):
        array = pc.binary_join(array.cast(pa.list_(pa.string())), "|")
    text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    return null_where(text, pc.equal(text, ""))


def as_label(array: pa.Array) -> pa.Array:
    """Like `as_text`, with null also for the words that people write in place of a value."""
    text = as_text(array)
    return null_where(text, pc.is_in(pc.ascii_lower(text), pa.array(_PLACEHOLDERS)))


def as_numbers(array: pa.Array) -> np.ndarray:
    """Floats, NaN where a value is no number. A lone comma is a decimal comma."""
    try:
        numbers = array.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        text = as_text(array)
        if not pc.all(is_number := pc.match_substring_regex(text, f"^{NUMBER}$")).as_py():
            for pattern, plain in _TYPESET_NUMBERS:
                text = pc.replace_substring_regex(text, pattern, plain)
            is_number = pc.match_substring_regex(text, f"^{NUMBER}$")
        text = pc.if_else(is_number, text, None)
        numbers = pc.replace_substring(text, ",", ".").cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def as_mask(array: pa.Array) -> np.ndarray:
    return array.fill_null(False).to_numpy(zero_copy_only=False)


def extract(text: pa.Array, pattern: str) -> pa.Array:
    """What the pattern's one group, named `value`, matches; null where it does not."""
    return pc.struct_field(pc.extract_regex(text, pattern), "value")


def first_of(
    columns: Mapping[str, pa.Array], keys: Iterable[str], size: int, read: Callable[[pa.Array], pa.Array] = as_label
) -> pa.Array:
    """For each row, the text under the first of the keys that has any."""
    return pc.coalesce(*(read(columns[key]) for key in keys if key in columns), pa.nulls(size, pa.string()))


def distinct_rows(*texts: pa.Array) -> tuple[list[list[str]], np.ndarray]:
    """The distinct combinations of values, with "" for null, and each row's position among them.

    Free text such as an adduct is then parsed once for each spelling instead of once for each row.
    """
    cleaned = (pc.replace_substring(text, "\x1f", "").fill_null("") for text in texts)
    encoded = pc.binary_join_element_wise(*cleaned, "\x1f").dictionary_encode()
    return [value.split("\x1f") for value in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()


def note_problem(problems: pa.Array, where: np.ndarray, reason: str | pa.Array) -> pa.Array:
    """Give the reason to the marked rows that have none yet."""
    return pc.coalesce(problems, pc.if_else(where, reason, None)) if where.any() else problems
