"""MSP, in the dialects of NIST, MS-DIAL, MoNA, matchms and FIORA."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from atlas.formats.columns import Columns, as_mask, as_numbers, extract, first_of, key_of, note_problem
from atlas.formats.keyed_text import Block, iter_blocks
from atlas.formats.peak_lines import parse_peak_lines
from atlas.formats.sources import Source

# MoNA and NIST keep these in the comment.
_IN_COMMENT = {
    "smiles": r'"(?:computed )?SMILES=(?P<value>[^"]+)"',
    "inchi": r'"InChI=(?P<value>[^"]+)"',
    "parent": r"\bParent=(?P<value>[\d.]+)",
}


def iter_msp(source: Source) -> Iterator[Columns]:
    for block, starts, records in iter_blocks(source, ":", _find_starts, _read_key):
        count = len(starts)
        columns = block.field_columns(records, count)
        comments = first_of(columns, ("comments", "comment"), count)
        for key, pattern in _IN_COMMENT.items():
            stated = first_of(columns, [key], count)
            columns[key] = pc.coalesce(stated, extract(pc.if_else(stated.is_null(), comments, None), pattern))

        lines, owners = block.peaks_in(records)
        declared = as_numbers(first_of(columns, ["numpeaks"], count))
        columns |= parse_peak_lines(lines, owners, several=np.bincount(owners, minlength=count) != declared)
        # People edit peak lists and leave the count, so a shortfall shows damage only where the file stops.
        at_end = (np.arange(count) == records[-1]) & ~block.is_blank[-1]
        cut_short = at_end & as_mask(pc.less(columns["mzs"].value_lengths(), declared))
        columns["problem"] = note_problem(columns["problem"], cut_short, "the file ends before Num Peaks is reached")
        yield columns


def _read_key(name: str) -> str:
    # MS-DIAL's RETENTIONTIME is in minutes, and matchms's RETENTION_TIME in seconds.
    return "rtinminutes" if name.strip().lower() == "retentiontime" else key_of(name)


def _find_starts(block: Block) -> np.ndarray:
    """The first line of each record. Blank lines may be missing or surplus, and fields may follow the peaks."""
    fields, keys = block.fields, block.keys
    if not len(fields):
        return fields
    peaks, blanks = np.cumsum(block.is_peak)[fields], np.cumsum(block.is_blank)[fields]
    after_peaks, after_blank = np.diff(peaks, prepend=peaks[0]) > 0, np.diff(blanks, prepend=blanks[0]) > 0
    previous = np.append(-1, keys[:-1])
    opens = np.isin(keys, [keys[0], block.codes.get("name", -1)]) & ((keys != previous) | after_blank | after_peaks)
    # Fields right under the peaks close their record, unless they lead straight to more peaks.
    breaks = np.flatnonzero(after_peaks | after_blank | opens)
    leads_to_peaks = np.zeros(len(fields), bool)
    leads_to_peaks[breaks] = np.append(after_peaks[breaks[1:]], block.is_peak[fields[-1] :].any())
    certain = after_peaks & (after_blank | opens | leads_to_peaks)
    certain |= after_blank & (previous == block.codes.get("numpeaks", -2))

    starts, seen = [fields[0]], set[int]()
    for line, key, is_certain, is_opening in zip(
        *(a[breaks].tolist() for a in (fields, keys, certain, opens)), strict=True
    ):
        if is_certain or key in seen:
            starts.append(line)
            seen.clear()
        if is_opening:
            seen.add(key)
    return np.array(starts)
