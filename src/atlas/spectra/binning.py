"""Spectra as short codes, from which table look-ups estimate entropy similarity."""

import numpy as np

from atlas.jit import kernel
from atlas.spectra.similarity import Weighted

GROUPS = 128
SLOTS = 5
LEVELS = np.array([0.008, 0.035, 0.15], np.float32)
_BIN_DA = 0.02


def encode(spectra: Weighted) -> np.ndarray:
    codes = np.zeros((spectra.peaks.size, 2 * GROUPS), np.uint8)
    _encode(*spectra.peaks, spectra.precursor_mz, np.zeros(2 * GROUPS, np.float32), codes)
    return codes[:, ::2] | codes[:, 1::2] << 4


@kernel
def _encode(
    mz: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    precursors: np.ndarray,
    held: np.ndarray,
    codes: np.ndarray,
) -> None:
    for spectrum in range(len(precursors)):
        held[:] = 0
        for peak in range(offsets[spectrum], offsets[spectrum + 1]):
            level = (weights[peak] > 0.017) + (weights[peak] > 0.07)
            for half in range(2):
                position = precursors[spectrum] - mz[peak] if half else mz[peak]
                place = (int(position / _BIN_DA) * 2654435761 >> 12) % (GROUPS * SLOTS)
                group = half * GROUPS + place // SLOTS
                if weights[peak] > held[group]:
                    held[group] = weights[peak]
                    codes[spectrum, group] = 1 + place % SLOTS * 3 + level


WIDEST_TOLERANCE_DA = 0.05


def lookup_tables(queries: Weighted, tolerance, mode) -> np.ndarray:
    from atlas.spectra.similarity import PASSES

    first, last = PASSES[mode]
    tables = np.zeros((queries.peaks.size, last - first, GROUPS * 16), np.float32)
    _fill(*queries.peaks, queries.precursor_mz, float(tolerance.da), first, tables)
    return tables.reshape(len(tables), -1)


@kernel
def _fill(mz, weights, offsets, precursors, reach, first, tables):
    for query in range(len(precursors)):
        for peak in range(offsets[query], offsets[query + 1]):
            for half in range(tables.shape[1]):
                position = precursors[query] - mz[peak] if half + first else mz[peak]
                for cell in range(int((position - reach) / _BIN_DA), int((position + reach) / _BIN_DA) + 1):
                    place = (cell * 2654435761 >> 12) % (GROUPS * SLOTS)
                    for level in range(3):
                        tables[query, half, place // SLOTS * 16 + 1 + place % SLOTS * 3 + level] += (
                            weights[peak] * LEVELS[level]
                        ) ** 0.5
