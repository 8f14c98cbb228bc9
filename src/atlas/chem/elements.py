"""Monoisotopic masses."""

import numpy as np

ELECTRON_MASS = 0.000548579909
CARBON_13_SHIFT = 1.00335483507

MASSES = {
    "C": 12.0,
    "H": 1.00782503223,
    "N": 14.00307400443,
    "O": 15.99491461957,
    "P": 30.97376199842,
    "S": 31.9720711744,
    "F": 18.99840316273,
    "Cl": 34.968852682,
    "Br": 78.9183376,
    "I": 126.9044719,
    "B": 11.00930536,
    "Si": 27.97692653465,
    "Se": 79.9165218,
    "As": 74.92159457,
    "Na": 22.989769282,
    "K": 38.9637064864,
    "Li": 7.0160034366,
    "Mg": 23.985041697,
    "Ca": 39.962590863,
    "Fe": 55.93493633,
    "Ag": 106.9050916,
}
PROTON_MASS = MASSES["H"] - ELECTRON_MASS

# The elements that a stored structure may have, in the order of every count vector.
ELEMENTS = ("C", "H", "N", "O", "P", "S", "F", "Cl", "Br", "I", "B", "Si", "Se", "As")
ELEMENT_MASSES = np.array([MASSES[symbol] for symbol in ELEMENTS])
