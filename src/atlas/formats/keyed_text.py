"""What MGF and MSP share: records of `key=value` lines and peak lines, parsed a whole block at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats import limits
from atlas.formats.columns import NUMBER, Columns, as_mask, key_of
from atlas.formats.peak_lines import is_plain
from atlas.formats.sources import Source
from atlas.formats.spectrum_fields import KEYS


def _byte_set(characters: bytes) -> np.ndarray:
    return np.isin(np.arange(256), list(characters))


_PEAK_START, _COMMENT_START = _byte_set(b"0123456789.([{"), _byte_set(b"#;!/")
_PEAK_LINE = rf"^[(\[{{]?\s*{NUMBER}($|[\s,;:\x{{a0}}])"


class Block:
    """Whole lines of text, each known as blank, a comment, a peak, a field, or none of these (stray)."""

    def __init__(self, data: bytes, separator: str, read_key: Callable[[str], str]) -> None:
        self.offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1).astype(np.int32)
        self.size = len(self.offsets) - 1
        self.lines = pc.ascii_trim_whitespace(
            pa.StringArray.from_buffers(self.size, pa.py_buffer(self.offsets), pa.py_buffer(data))
        )
        self.is_blank = pc.binary_length(self.lines).to_numpy() == 0
        starts = np.frombuffer(self.lines.buffers()[1], np.int32, self.size)
        initials = np.frombuffer(self.lines.buffers()[2].to_pybytes() + b" ", np.uint8)[starts]

        self.is_peak = _PEAK_START[initials] & ~self.is_blank
        self.peak_lines = self.lines.filter(self.is_peak)
        if not is_plain(self.peak_lines):  # a key, too, may start with a digit
            confirmed = pc.match_substring_regex(self.peak_lines, _PEAK_LINE)
            self.is_peak[self.is_peak] = as_mask(confirmed)
            self.peak_lines = self.peak_lines.filter(confirmed)

        others = np.flatnonzero(~(self.is_blank | self.is_peak | _COMMENT_START[initials]))
        parts = pc.split_pattern(self.lines.take(others), separator, max_splits=1)
        firsts = parts.offsets.to_numpy()
        is_field = np.diff(firsts) == 2
        self.strays, self.fields = others[~is_field], others[is_field]  # line numbers
        self.values = parts.values.take(firsts[:-1][is_field] + 1)
        spellings = parts.values.take(firsts[:-1][is_field]).dictionary_encode()
        self.codes: dict[str, int] = {}
        codes = [
            self.codes.setdefault(read_key(name[:100]), len(self.codes)) for name in spellings.dictionary.to_pylist()
        ]
        self.keys = np.array(codes, np.int32)[spellings.indices.to_numpy()]  # each field's code

    def field_columns(self, record_of_line: np.ndarray, count: int) -> Columns:
        """Each known key's first value in each record. Lines of no record are marked -1."""
        records, columns = record_of_line[self.fields], {}
        for key in KEYS.intersection(self.codes):
            chosen = np.flatnonzero((self.keys == self.codes[key]) & (records >= 0))
            owners, firsts = np.unique(records[chosen], return_index=True)
            positions = np.full(count, -1)
            positions[owners] = chosen[firsts]
            columns[key] = self.values.take(pa.array(positions, mask=positions < 0))
        columns["problem"] = self._garbled_peaks(record_of_line, count)
        return columns

    def peaks_in(self, record_of_line: np.ndarray) -> tuple[pa.StringArray, np.ndarray]:
        """The peak lines that lie in a record, and their records."""
        owners = record_of_line[self.is_peak]
        inside = owners >= 0
        return self.peak_lines.filter(inside), owners[inside]

    def _garbled_peaks(self, record_of_line: np.ndarray, count: int) -> pa.Array:
        """A stray line with a digit in it, next to a peak, was a peak."""
        is_peak = np.pad(self.is_peak, 1)
        strays = self.strays[(is_peak[self.strays] | is_peak[self.strays + 2]) & (record_of_line[self.strays] >= 0)]
        strays = strays[
            as_mask(pc.match_substring_regex(self.lines.take(strays), r"^\S*\d\S*(\s+\S+)?$|^\S+\s+[\d.]+$"))
        ]
        problems: list[str | None] = [None] * count
        for record, first in zip(*np.unique(record_of_line[strays], return_index=True), strict=True):
            problems[record] = f"the line {self.lines[strays[first]].as_py()[:60]!r} is not a peak"
        return pa.array(problems, pa.string())


def iter_blocks(
    source: Source,
    separator: str,
    find_starts: Callable[[Block], np.ndarray],
    read_key: Callable[[str], str] = key_of,
) -> Iterator[tuple[Block, np.ndarray, np.ndarray]]:
    """Blocks with the first line of each whole record, and each line's record (-1 for none)."""
    blocks, rest = source.blocks(), b""
    text = next(blocks, None)
    while text is not None:
        data = rest + text.encode()
        text = next(blocks, None)
        block = Block(data, separator, read_key)
        starts, stop = find_starts(block), block.size
        if text is not None and len(starts):  # the last record may go on in the next block
            starts, stop = starts[:-1], starts[-1]
        rest = data[block.offsets[stop] :]
        if len(rest) > limits.RECORD_CHARACTERS:
            raise source.record_too_long()
        if len(starts):
            lengths = np.diff(np.concatenate([[0], starts, [stop, block.size]]))
            yield block, starts, np.repeat(np.concatenate([[-1], np.arange(len(starts)), [-1]]), lengths)
