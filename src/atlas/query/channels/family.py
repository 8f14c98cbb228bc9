"""How many known natural products resemble each candidate. Nature makes families; no spectrum is looked at."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from atlas.models.family import FamilyNetwork
from atlas.models.folder import FAMILY_WEIGHTS
from atlas.query.pools import Pools
from atlas.store.reader import Store
from atlas.structures.fingerprint_bits import fingerprint_words


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return ["fingerprint"]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    network = _load(store.model_folder / FAMILY_WEIGHTS, store.manifest.model_sha256)
    relatives, derivatives = network.log_counts(fingerprint_words(pools.structures["fingerprint"])).T
    return {
        "family_score": relatives[pools.candidate_rows],
        "family_derivatives": derivatives[pools.candidate_rows],
    }


@lru_cache(maxsize=2)
def _load(path: Path, model_sha256: str) -> FamilyNetwork:
    """The hash keeps a rebuilt atlas from getting the network of the one before."""
    return FamilyNetwork.load(path)
