"""The settings of one ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atlas.errors import AtlasError
from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance

MOST_HITS = 10_000


@dataclass(frozen=True)
class RankOptions:
    ppm: float | None = None  # half the width of a mass window; None suits it to the spectra
    tolerance: Tolerance = HIGH_RESOLUTION  # for fragments; this default widens for spectra of low resolution
    tiers: Sequence[str] | None = None
    hold_formula: bool = False
    fusion: Path | str | None = None  # what `atlas calibrate` wrote, in place of the atlas's own stacker
    popularity: bool = False  # whether the prior favours candidates with high source counts
    bit_probabilities: Mapping[str, np.ndarray] | None = None  # by molecule id, in place of the network's
    hidden: Mapping[str, int] | None = None  # by molecule id, a tautomer hash that the library is to keep from it


def check_ppm(ppm: float) -> float:
    if not 0 < ppm <= 1e6:
        raise AtlasError(f"ppm must be above 0 and at most a million, not {ppm:g}.")
    return float(ppm)


def check_count(name: str, count: int, most: float = np.inf) -> int:
    if not 1 <= count <= most:
        raise AtlasError(f"{name} must be {'1 or more' if count < 1 else f'at most {most:,}'}, not {count}.")
    return count


def fragment_tolerance(daltons: float | None) -> Tolerance:
    if daltons is not None and not 0 < daltons <= 2:
        raise AtlasError(f"The fragment tolerance is in daltons, above 0 and at most 2, not {daltons:g}.")
    return HIGH_RESOLUTION if daltons is None else Tolerance(da=daltons, ppm=0.0)
