"""The fingerprint that every stored structure carries."""

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from atlas.structures.fingerprint_bits import FINGERPRINT_BITS

_MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=FINGERPRINT_BITS)


def fingerprint(mol: Chem.Mol) -> bytes:
    """The packed bits of a standardised molecule."""
    return np.packbits(_MORGAN.GetFingerprintAsNumPy(mol), bitorder="little").tobytes()
