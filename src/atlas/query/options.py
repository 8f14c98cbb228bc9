"""The settings of one ranking."""

from dataclasses import dataclass

from atlas.spectra.tolerance import HIGH_RESOLUTION, Tolerance


@dataclass(frozen=True)
class RankOptions:
    ppm: float = 10.0  # half the width of a mass window
    tolerance: Tolerance = HIGH_RESOLUTION  # for fragments
