"""Spectra as short codes, from which table look-ups estimate entropy similarity.

A peak sets one mark for each step of weight that it exceeds. Its m/z bin and the step are hashed to one of `GROUPS`
4-bit symbols, and to the value that this symbol takes. Strong peaks set many marks, so a clash hides or feigns
little of any of them. A query's table holds what each mark would add to its similarity.

Stored indexes depend on every constant here.
"""

import numpy as np

from atlas.spectra.peaks import owners
from atlas.spectra.similarity import PASSES, Mode, Weighted, shared_entropy
from atlas.spectra.tolerance import Tolerance

GROUPS = 256  # for fragments, and as many again for neutral losses
SYMBOLS = 16  # 0 is for no mark
BIN_DA = 0.03

_STEPS = np.array([0.002, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16, 0.2, 0.25, 0.32, 0.4, 0.5, 0.7])
_TYPICAL_WEIGHTS = ((np.sqrt(_STEPS) + np.sqrt([*_STEPS[1:], 1])) / 2) ** 2


def encode(spectra: Weighted) -> np.ndarray:
    """`GROUPS` bytes for each spectrum: two symbols a byte, the fragments' first."""
    weights, rows = spectra.peaks.intensity, owners(spectra.peaks.offsets)
    order = np.argsort(weights, kind="stable")  # later marks overwrite earlier ones
    symbols = np.zeros((spectra.peaks.size, 2, GROUPS), np.uint8)
    for half in range(2):
        bins = np.floor(_positions(spectra, rows, half) / BIN_DA)
        for step, start in enumerate(np.searchsorted(weights[order], _STEPS)):
            peaks = order[start:]
            groups, values = _marks(bins[peaks], step)
            symbols[rows[peaks], half, groups] = values
    return (symbols[..., ::2] | symbols[..., 1::2] << 4).reshape(-1, GROUPS)


def lookup_tables(queries: Weighted, tolerance: Tolerance, mode: Mode) -> np.ndarray:
    """For each query, a gain for each value of each symbol that the mode reads. `tolerance` must not exceed a bin."""
    rows, halves = owners(queries.peaks.offsets), range(*PASSES[mode])
    gains = np.diff(shared_entropy(queries.peaks.intensity[:, None], _TYPICAL_WEIGHTS), prepend=0)
    reach = np.maximum(tolerance.da, queries.peaks.mz * tolerance.ppm * 1e-6)[:, None] / BIN_DA
    tables = np.zeros((queries.peaks.size, len(halves), GROUPS, SYMBOLS), np.float32)
    for place, half in enumerate(halves):
        positions = _positions(queries, rows, half)[:, None] / BIN_DA
        bins = np.floor(positions) + np.arange(-1, 2)
        distances = np.abs(bins + 0.5 - positions) - 0.5
        peaks, sides = np.nonzero(distances <= reach)
        # Few true matches are off by nearly the whole tolerance.
        chances = np.where(distances <= 0.4 * reach, 1, 0.3)[peaks, sides, None]
        groups, values = _marks(bins[peaks, sides, None], np.arange(len(_STEPS)))
        np.add.at(tables[:, place], (rows[peaks, None], groups, values), (chances * gains[peaks]).astype(np.float32))
    return tables.reshape(len(tables), -1)


def _positions(spectra: Weighted, rows: np.ndarray, half: int) -> np.ndarray:
    return spectra.precursor_mz[rows] - spectra.peaks.mz if half else spectra.peaks.mz.astype(np.float64)


def _marks(bins: np.ndarray, steps: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    mixed = (bins.astype(np.int64) * 16 + steps + 1).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = ((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(33)).view(np.int64)
    return mixed % GROUPS, 1 + mixed // GROUPS % (SYMBOLS - 1)
