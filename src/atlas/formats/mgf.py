"""Mascot generic format, in the dialects of GNPS, MZmine, matchms, msconvert and the predictors."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats.columns import Columns, as_mask, note_problem
from atlas.formats.keyed_text import Block, iter_blocks
from atlas.formats.peak_lines import parse_peak_lines
from atlas.formats.sources import Source

_FILE_WIDE_KEYS = ("charge", "ionmode", "adduct", "instrument")


def iter_mgf(source: Source) -> Iterator[Columns]:
    defaults = None
    for block, starts, records in iter_blocks(source, "=", _find_starts):
        if defaults is None:  # fields above the first record hold for all
            header = block.field_columns(np.where(np.arange(block.size) < starts[0], 0, -1), 1)
            defaults = {key: header[key][0] for key in _FILE_WIDE_KEYS if key in header and header[key][0].is_valid}

        ends = _marks(block, "END")
        next_end = np.append(ends, block.size)[np.searchsorted(ends, starts)]
        is_closed = np.append(records, -1)[next_end] == np.arange(len(starts))
        records[np.arange(block.size) > next_end[records]] = -1  # text between records

        columns = block.field_columns(records, len(starts))
        for key, value in defaults.items():
            columns[key] = columns[key].fill_null(value) if key in columns else pa.repeat(value, len(starts))
        columns["problem"] = note_problem(
            columns["problem"], ~is_closed, "the record has no END IONS, so may be cut short"
        )
        yield columns | parse_peak_lines(*block.peaks_in(records), several=np.zeros(len(starts), bool))


def _find_starts(block: Block) -> np.ndarray:
    """Each BEGIN IONS; and after an END IONS that follows another, the line between, so that no record vanishes."""
    begins, ends = _marks(block, "BEGIN"), _marks(block, "END")
    unopened = np.diff(np.searchsorted(begins, ends), prepend=0) == 0
    after_previous = np.append(0, ends + 1)[:-1]
    has_peaks = np.diff(np.searchsorted(np.flatnonzero(block.is_peak), ends), prepend=0) > 0
    return np.union1d(begins, after_previous[unopened & has_peaks])


def _marks(block: Block, word: str) -> np.ndarray:
    pattern = rf"^\x{{feff}}?{word}\s*IONS"  # files joined end to end keep their byte-order marks
    return block.strays[as_mask(pc.match_substring_regex(block.lines.take(block.strays), pattern, ignore_case=True))]
