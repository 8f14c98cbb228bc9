"""Folds that keep a group, such as a formula, together."""

import hashlib
from collections.abc import Iterable

import numpy as np


def group_positions(groups: Iterable[str], *, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) for each item that depends only on its group and the seed.

    A fold is a range of these, so a group stays in its fold when the file grows or is reordered.
    """
    digests = (hashlib.blake2b(f"{seed}:{group}".encode(), digest_size=6).digest() for group in groups)
    return np.array([int.from_bytes(digest) for digest in digests], dtype=np.float64) / 2**48
