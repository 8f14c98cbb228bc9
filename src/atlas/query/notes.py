"""What the user should know about a query, and what to do about it."""

import logging
from collections import defaultdict

import numpy as np
import pyarrow as pa

from atlas.query.options import RankOptions
from atlas.spectra.tolerance import HIGH_RESOLUTION, LOW_RESOLUTION
from atlas.spectra.windows import DEFAULT_PPM, Windows

_NAMED = 3
_KINDS_LOGGED = 12


class Notes:
    """Texts for the `note` column, by the id of a molecule or a spectrum."""

    def __init__(self) -> None:
        self._texts: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, ids: list[str], text: str) -> None:
        for name in ids:
            self._texts[name][text] = None

    def column(self, ids: list[str]) -> pa.Array:
        return pa.array(["; ".join(self._texts.get(name, ())) or None for name in ids], pa.string())

    def log(self, noun: str) -> None:
        """One warning for each kind of note, the commonest first."""
        kinds = defaultdict(list)
        for name, texts in self._texts.items():
            for text in texts:
                kinds[text].append(name)
        logger = logging.getLogger("atlas")
        for text, ids in sorted(kinds.items(), key=lambda kind: -len(kind[1]))[:_KINDS_LOGGED]:
            named = ", ".join(map(repr, ids[:_NAMED])) + ", ..." * (len(ids) > _NAMED)
            logger.warning("%s", f"{len(ids):,} of the {noun} ({named}): {text}.")
        if len(kinds) > _KINDS_LOGGED:
            logger.warning("The column `note` has %d more kinds of note.", len(kinds) - _KINDS_LOGGED)


def note_queries(spectra: pa.Table, windows: Windows, options: RankOptions) -> Notes:
    """All that can be said before any candidate is read."""
    notes = Notes()

    def add(molecules: np.ndarray, text: str) -> None:
        notes.add(windows.molecule_ids.take(molecules).to_pylist(), text)

    for record in spectra.select(["molecule_id", "problem"]).drop_null().to_pylist():
        notes.add([record["molecule_id"]], f"a spectrum was left out: {record['problem']}")
    coarse = windows.low_resolution
    add(windows.molecule[coarse[windows.molecule]], _low_resolution(options))
    add(
        windows.molecule[(windows.rounding > 0) & ~coarse[windows.molecule]],
        "the precursor m/z is rounded, so the mass window was widened to cover it; "
        "export precursors with four decimals for a shorter, surer list",
    )
    stated = np.bincount(np.repeat(windows.molecule, np.diff(windows.ion_offsets)), ~windows.ion_guessed, len(coarse))
    add(
        np.flatnonzero((stated == 0) & (np.diff(windows.molecule_offsets) > 0)),
        "no adduct is stated, so the common ones were tried; `adduct` is the one that fits each candidate",
    )
    add(
        np.flatnonzero(_disagree(windows) & (stated > 0)),
        "its spectra disagree on the molecule's mass, so each candidate is scored on those that fit it; "
        "check their adducts and ids",
    )
    return notes


def no_candidate(options: RankOptions, *, from_windows: bool) -> str:
    held = " of its formula" * options.hold_formula
    if not from_windows:
        return f"no usable candidate{held} is listed for it"
    return (
        f"no candidate{held} lies within {options.ppm or DEFAULT_PPM:g} ppm; "
        "check its adduct, raise --ppm or add structures to the atlas"
    )


def _low_resolution(options: RankOptions) -> str:
    advice = "the fragments look low-resolution, so no confidence is given"
    if options.tolerance == HIGH_RESOLUTION:
        advice += f"; they were matched within {LOW_RESOLUTION.da} Da (set --fragment-tolerance to change that)"
    if options.ppm is None:
        advice += f"; the mass window is {LOW_RESOLUTION.da} Da wider (set --ppm 10 if the precursors are exact)"
    return advice


def _disagree(windows: Windows) -> np.ndarray:
    """For each molecule, whether none of its windows has all its usable spectra."""
    count = len(windows.molecule_ids)
    usable = np.bincount(windows.spectrum_molecules[np.unique(windows.spectrum_rows)], minlength=count)
    fullest = np.zeros(count, np.int64)
    np.maximum.at(fullest, windows.molecule, np.diff(windows.spectrum_offsets[windows.ion_offsets]))
    return fullest < usable
