"""The peak lines of the text formats, parsed a whole block at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats.columns import Columns, as_numbers
from atlas.spectra.peaks import offsets_from_counts

_PLAIN_CHARACTERS = b"0123456789.eE+- \t"
_PEAK_WITH_MORE_COLUMNS = r"^([\d.,]+\s+[\d.,eE+-]+)\s+[^\s;].*"
_QUOTED_NOTE = r'"[^"]*"'
_CLOSING_NOTE = r"[\s,;]+[^\s\d.,;:()\[\]{}+-].*$|\s\[[A-Za-z].*$"
# A comma is a decimal comma only where something else separates the m/z from its intensity.
_DECIMAL_COMMAS = r"^[(\[{]?\d+(,\d+)?[\s:]+\d+(,\d+)?([eE][-+]?\d+)?\s*($|[;)\]}][^.]*$)|^\d+,\d+;\s*\d+(,\d+)?$"
_PAIR_WITH_SEMICOLON = r"^([\d.]+)\s*;\s*([\d.]+(?:[eE][-+]?\d+)?)$"


def is_plain(lines: pa.StringArray) -> bool:
    """Whether the lines hold only numbers and white space, as those of most files do."""
    return not len(lines) or not lines.buffers()[2].to_pybytes().translate(None, _PLAIN_CHARACTERS)


def parse_peak_lines(lines: pa.StringArray, owners: np.ndarray, several: np.ndarray) -> Columns:
    """The `mzs` and `intensities` of each record, NaN for what is no number.

    `owners` gives each trimmed line's record, ascending. `several` tells for each record whether a line of four or
    more numbers is several peaks, as in MSP, or one peak with more columns.
    """
    if not is_plain(lines):
        lines, parents = _tidy(lines, several[owners])
        owners = owners[parents]
    tokens = pc.ascii_split_whitespace(lines)
    starts = tokens.offsets.to_numpy()
    widths = np.diff(starts)
    if (widths == 2).all():
        numbers = as_numbers(tokens.values)
        mzs, intensities = numbers[::2], numbers[1::2]
    else:
        pairs = np.where(several[owners] & (widths % 2 == 0), widths // 2, 1)
        line = np.repeat(np.arange(len(lines)), pairs)
        first = starts[line] + 2 * (np.arange(len(line)) - offsets_from_counts(pairs)[line])
        mzs = as_numbers(tokens.values.take(first))
        intensities = as_numbers(tokens.values.take(pa.array(first + 1, mask=widths[line] < 2)))
        owners = owners[line]
    offsets = pa.array(offsets_from_counts(np.bincount(owners, minlength=len(several))), pa.int32())
    return {
        "mzs": pa.ListArray.from_arrays(offsets, mzs),
        "intensities": pa.ListArray.from_arrays(offsets, intensities),
    }


def _tidy(lines: pa.StringArray, several: np.ndarray) -> tuple[pa.StringArray, np.ndarray]:
    """The lines without notes, cut at semicolons and brackets, with spaces between numbers; and each piece's line."""
    if not several.all():
        lines = pc.if_else(several, lines, pc.replace_substring_regex(lines, _PEAK_WITH_MORE_COLUMNS, r"\1"))
    lines = pc.replace_substring_regex(pc.replace_substring_regex(lines, _QUOTED_NOTE, ""), _CLOSING_NOTE, "")
    if b"," in lines.buffers()[2].to_pybytes():
        decimal = pc.match_substring_regex(lines, _DECIMAL_COMMAS)
        lines = pc.if_else(decimal, pc.replace_substring(lines, ",", "."), lines)
    if is_plain(lines):
        return pc.ascii_trim_whitespace(lines), np.arange(len(lines))
    lines = pc.replace_substring_regex(lines, _PAIR_WITH_SEMICOLON, r"\1 \2")
    groups = pc.split_pattern_regex(pc.replace_substring_regex(lines, r"[,:(\[{\x{a0}]", " "), r"[;)\]}]")
    pieces = pc.ascii_trim_whitespace(groups.flatten())
    filled = pc.not_equal(pieces, "")
    return pieces.filter(filled), groups.value_parent_indices().filter(filled).to_numpy()
