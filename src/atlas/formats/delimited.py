"""CSV and its kin as people save them: any usual separator, titles above the header, blank and ragged rows."""

import csv
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from atlas.formats import limits
from atlas.formats.columns import key_of
from atlas.formats.sources import Source, WrongContent

SEPARATORS = (",", "\t", ";", "|")
_LINES_ABOVE_HEADER = 100
_HEADER_CHARACTERS = 200_000
_LINES_IN_CELL = 200
_BATCH_CHARACTERS = 8 * limits.MEGABYTE

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))  # COCONUT's organism lists are very long


class Layout(NamedTuple):
    separator: str | None  # None for runs of white space
    names: list[str]
    skipped_lines: int  # not counting blank ones


def _filled_lines(source: Source) -> Iterator[str]:
    """Without the blank lines, and the fences around a table pasted from Markdown."""
    return (line for line in source.lines() if line.strip() and not line.startswith("```"))


def first_lines(source: Source) -> list[str]:
    lines = [line[:_HEADER_CHARACTERS] for line in islice(_filled_lines(source), _LINES_ABOVE_HEADER)]
    if not lines:
        raise WrongContent(f"{source} is empty.")
    return lines


def find_layout(lines: Sequence[str], known: Collection[str]) -> Layout:
    """The separator and header row under which most names are known keys; the first row if none is."""
    best, best_merit = Layout(",", [], 0), (-1, -1)
    for position, line in enumerate(lines):
        for separator in SEPARATORS:
            names = [name.strip() for name in next(split_rows(iter([line]), separator))]
            matches = len({key_of(name) for name in names if len(name) < 100}.intersection(known))
            merit = (matches, sum(map(bool, names)) if matches or position == 0 else -1)
            # Under a header that is already known, a wide row with a cell that reads "name" is data.
            if merit > best_merit and (matches > best_merit[0] or best_merit[1] < 2 or position < best.skipped_lines):
                best, best_merit = Layout(separator, names, position + 1), merit
    words = lines[0].split()
    if best_merit[0] == 0 and len(words) > 1 and all(key_of(word) in known for word in words[:2]):
        return Layout(None, words, 1)
    return best


def split_rows(lines: Iterator[str], separator: str | None) -> Iterator[list[str]]:
    """Each row's cells. A quote that is never closed spoils its own row and swallows no other."""
    unread: deque[str] = deque()

    def continued(taken: list[str]) -> Iterator[str]:
        yield taken[0] + "\n"
        while len(taken) < _LINES_IN_CELL and (line := unread.popleft() if unread else next(lines, None)) is not None:
            taken.append(line)
            yield line + "\n"

    while (line := unread.popleft() if unread else next(lines, None)) is not None:
        if separator is None or '"' not in line:
            yield line.split(separator)
            continue
        taken = [line]
        try:
            yield next(csv.reader(continued(taken), delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            unread.extendleft(reversed(taken[1:]))
            yield _split_loosely(line, separator)


def _split_loosely(line: str, separator: str) -> list[str]:
    if line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def iter_delimited(source: Source, layout: Layout, names: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
    """The named columns as text. Missing cells are empty, and surplus ones stay in the last column."""
    width, positions = len(layout.names), [layout.names.index(name) for name in names]
    lines = islice(_filled_lines(source), layout.skipped_lines, None)
    rows: list[list[str]] = []
    characters = 0

    def batch() -> pa.RecordBatch:
        return pa.record_batch([pa.array([row[at] for row in rows], pa.string()) for at in positions], list(names))

    for cells in split_rows(lines, layout.separator):
        text = "".join(cells)
        if not text.strip() or cells == layout.names:  # files joined end to end repeat the header
            continue
        if len(cells) > width:
            joint = layout.separator or " "
            cells[width - 1 :] = [joint.join(cells[width - 1 :]).rstrip(joint + " ")]
        elif len(cells) < width:
            cells += [""] * (width - len(cells))
        rows.append(cells)
        characters += len(text) + 32 * width  # a cell costs memory even when it is short
        if len(rows) == batch_rows or characters > _BATCH_CHARACTERS:
            yield batch()
            rows, characters = [], 0
    if rows:
        yield batch()
