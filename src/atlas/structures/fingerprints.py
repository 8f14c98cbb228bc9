"""The fingerprint that every stored structure carries: counted atom environments and heteroatom distances."""

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

from atlas.jit import kernel
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, FINGERPRINT_BYTES

ENVIRONMENT_BITS = 1536  # the rest are for pairs of heteroatoms, which tell positional isomers apart
MAX_DISTANCE = 10  # bonds
COUNT_LEVELS = 4  # a feature sets one bit for each of 1, 2, 4 and 8 that its count reaches

_MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2)
_HETEROATOM = Chem.MolFromSmarts("[!#6]")


def fingerprint(mol: Chem.Mol) -> bytes:
    """The packed bits of a standardised molecule."""
    environments = _MORGAN.GetSparseCountFingerprint(mol).GetNonzeroElements()
    heteroatoms = mol.GetSubstructMatches(_HETEROATOM, uniquify=False)
    packed = np.zeros(FINGERPRINT_BYTES, np.uint8)
    _set_bits(
        np.fromiter(environments, np.int64),
        np.fromiter(environments.values(), np.int64),
        np.array(heteroatoms, np.int64).ravel(),
        np.array(rdMolDescriptors.GetConnectivityInvariants(mol), np.int64),
        Chem.GetDistanceMatrix(mol),
        packed,
    )
    return packed.tobytes()


@kernel
def _set_bits(
    environments: np.ndarray,
    counts: np.ndarray,
    heteroatoms: np.ndarray,
    atom_types: np.ndarray,
    distances: np.ndarray,
    packed: np.ndarray,
) -> None:
    for place in range(len(environments)):
        _set_counted(environments[place], counts[place], 0, ENVIRONMENT_BITS, packed)
    pairs = np.empty(len(heteroatoms) ** 2, np.int64)
    found = 0
    for first in heteroatoms:
        for second in heteroatoms:
            if first < second and distances[first, second] <= MAX_DISTANCE:
                low, high = min(atom_types[first], atom_types[second]), max(atom_types[first], atom_types[second])
                pairs[found] = (low * 65537 + high) * 16 + int(distances[first, second])
                found += 1
    for place in range(found):
        so_far = 1
        for earlier in range(place):
            so_far += pairs[earlier] == pairs[place]
        _set_counted(pairs[place], so_far, ENVIRONMENT_BITS, FINGERPRINT_BITS - ENVIRONMENT_BITS, packed)


@kernel
def _set_counted(feature: int, count: int, first_bit: int, bits: int, packed: np.ndarray) -> None:
    for level in range(COUNT_LEVELS):
        if count >> level:
            mixed = np.uint64(feature * COUNT_LEVELS + level) * np.uint64(0x9E3779B97F4A7C15)
            bit = first_bit + np.int64(mixed >> np.uint64(32)) % bits
            packed[bit // 8] |= 1 << bit % 8
