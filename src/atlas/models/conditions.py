"""How a spectrum was measured, as the network sees it: adduct, energy and kind of instrument."""

import math
import re
from collections.abc import Sequence

import numpy as np

from atlas.chem.adducts import Adduct

CONDITION_FEATURES = 20

# The first that matches counts: an ion trap in front of an Orbitrap fragments as a trap does.
_INSTRUMENTS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (r"it-?(ft|tof)|ion.?trap|ltq", r"tof|maxis|impact|synapt|xevo", r"orbi|q-?ft|exactive|hcd|explor")
)
_ENERGY_KNOTS_EV = np.array([10.0, 20.0, 35.0, 55.0, 90.0])


def describe_conditions(adduct: Adduct, energies_ev: Sequence[float], instrument: str | None) -> np.ndarray:
    features = np.zeros(CONDITION_FEATURES, np.float32)
    gained = adduct.composition
    features[0] = adduct.multimer > 1
    features[1] = abs(adduct.charge) > 1
    features[2] = gained.get("O", 0) < 0
    features[3] = gained.get("N", 0) > 0
    features[4] = gained.get("C", 0) > 0 or "Cl" in gained or "Br" in gained
    features[5] = "K" in gained or "Li" in gained
    features[6] = not gained
    kind = next((kind for kind, pattern in enumerate(_INSTRUMENTS) if pattern.search(instrument or "")), 3)
    features[7 + kind] = 1
    if not energies_ev:
        features[11] = 1
    for energy in energies_ev:
        for knot, weights in enumerate(np.eye(len(_ENERGY_KNOTS_EV))):
            features[12 + knot] += np.interp(energy, _ENERGY_KNOTS_EV, weights) / len(energies_ev)
        features[17 + (kind == 1)] += math.log(min(max(energy, 3), 200) / 30) / len(energies_ev)
    features[19] = len(energies_ev) > 1
    return features
