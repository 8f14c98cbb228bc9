"""How far apart two m/z may be and still be one peak."""

from typing import NamedTuple


class Tolerance(NamedTuple):
    """The wider of an absolute and a relative distance. The defaults suit QTOF and Orbitrap fragments."""

    da: float = 0.01
    ppm: float = 20.0


HIGH_RESOLUTION = Tolerance()
LOW_RESOLUTION = Tolerance(da=0.5, ppm=0.0)
