"""Ids for the spectra that lack them, and which spectra are of one molecule."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from atlas.formats.sources import format_suffix
from atlas.spectra.schema import with_column

SCAN_TOLERANCE_PPM = 10.0
# Merging two isomers gives a wrong answer and splitting one peak only a repeated one, so both times are short.
SCAN_GAP_S = 10.0
PEAK_WIDTH_S = 30.0

_SCAN_TITLE = re.compile(r"\bscan=\d+|\.(\d+)\.\1\.\d*(?:$|\s)")  # as msconvert names the scans of a raw run


def group_spectra(spectra: pa.Table) -> pa.Table:
    """Give every spectrum a unique id and a molecule.

    Scans of a raw run are grouped by precursor and retention time, under the id of the first. Any other spectrum
    that names no molecule is one of its own.
    """
    stated_ids, molecules = spectra["spectrum_id"].to_pylist(), spectra["molecule_id"].to_pylist()
    rows, files = spectra["row"].to_pylist(), spectra["source"].to_pylist()
    ids = [stated or f"spectrum_{row + 1}" for stated, row in zip(stated_ids, rows, strict=True)]
    if len(set(files)) > 1:
        repeats = Counter(ids)
        ids = [f"{file}:{name}" if repeats[name] > 1 and file else name for name, file in zip(ids, files, strict=True)]
    ids = _unique(ids, rows)

    if None in molecules:
        leaders = _first_scans(spectra, [position for position, molecule in enumerate(molecules) if molecule is None])
        own_ids = _unique(ids, rows, taken=set(molecules))
        molecules = [
            molecule or own_ids[leaders.get(position, position)] for position, molecule in enumerate(molecules)
        ]
    for name, values in (("spectrum_id", ids), ("molecule_id", molecules)):
        spectra = with_column(spectra, name, pa.array(values, pa.string()))
    return spectra


def _unique(ids: list[str], rows: list[int], taken: Collection[str | None] = ()) -> list[str]:
    """The ids, each repeated one with its record's number after it."""
    repeats = Counter(ids)
    return [
        f"{name}#{row + 1}" if repeats[name] > 1 or name in taken else name for name, row in zip(ids, rows, strict=True)
    ]


def _first_scans(spectra: pa.Table, positions: list[int]) -> dict[int, int]:
    """For the raw scans among these spectra, the first scan of the same ion in the same chromatographic peak."""
    names = ["source", "polarity", "adduct", "precursor_mz", "retention_time_s", "spectrum_id"]
    columns = spectra.select(names).take(positions).to_pydict().values()
    runs = {file for file in spectra["source"].unique().to_pylist() if file and format_suffix(file) == ".mzml"}
    scans = sorted(
        ((file or "", polarity or 0, adduct or ""), precursor, time, position)
        for position, file, polarity, adduct, precursor, time, title in zip(positions, *columns, strict=True)
        if precursor and time is not None and (file in runs or _SCAN_TITLE.search(title or ""))
    )

    # Scans in one chain of close precursors go through time together, so that no fixed edge cuts an ion in two.
    chained, chain = [], 0
    for previous, (kind, precursor, time, position) in zip([None, *scans], scans, strict=False):
        chain += previous is None or previous[0] != kind or not _same_ion(previous[1], precursor)
        chained.append((chain, time, position, precursor))

    leaders: dict[int, int] = {}
    open_peaks: list[_Peak] = []
    for chain, time, position, precursor in sorted(chained):
        open_peaks = [peak for peak in open_peaks if peak.is_open(chain, time)]
        peak = next((peak for peak in open_peaks if _same_ion(peak.precursor, precursor)), None)
        if peak is None:
            open_peaks.append(peak := _Peak(chain, precursor, position, time, time))
        peak.end = time
        leaders[position] = peak.leader
    return leaders


def _same_ion(first: float, second: float) -> bool:
    return abs(first - second) <= first * SCAN_TOLERANCE_PPM * 1e-6


@dataclass
class _Peak:
    chain: int
    precursor: float
    leader: int
    start: float
    end: float

    def is_open(self, chain: int, time: float) -> bool:
        return chain == self.chain and time - self.end <= SCAN_GAP_S and time - self.start <= PEAK_WIDTH_S
