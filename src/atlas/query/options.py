"""The settings of one ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance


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
