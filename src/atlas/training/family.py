"""Training the family network. It needs structures alone: no spectra, and no record of which are well known."""

import numpy as np
import torch
from torch.nn import functional

from atlas.jit import kernel
from atlas.models.family import FamilyNetwork
from atlas.models.network import fast_precision
from atlas.models.perceptron import forward, random_weights
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, count_shared, unpack_bits

_WIDTH = 256
_BATCH = 512
_LEARNING_RATE = 3e-3
_LEAST_ALIKE = 0.5  # Tanimoto similarity
_RELATIVE_SCALE = 16.0  # so that a relative of similarity 0.75 counts once
_DERIVATIVE_SHARE = 0.95  # of a structure's bits, that a derivative of it has
_BLOCK = 256  # fingerprints that stay in the cache


def count_family(words: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each fingerprint, its relatives and its derivatives among the known ones.

    A structure is no relative of itself, so being known earns it nothing.
    """
    known = known[np.argsort(_sizes(known), kind="stable")]
    counts = np.zeros((len(words), 2), np.float32)
    _count(words, _sizes(words), known, _sizes(known), counts)
    return counts


def _sizes(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=1, dtype=np.int64)


@kernel
def _count(
    words: np.ndarray, sizes: np.ndarray, known: np.ndarray, known_sizes: np.ndarray, counts: np.ndarray
) -> None:
    for start in range(0, len(known), _BLOCK):
        stop = min(start + _BLOCK, len(known))
        for row in range(len(words)):
            if not _LEAST_ALIKE * known_sizes[start] < sizes[row] < known_sizes[stop - 1] / _LEAST_ALIKE:
                continue
            for other in range(start, stop):
                shared = count_shared(words, row, known, other)
                either = sizes[row] + known_sizes[other] - shared
                if _LEAST_ALIKE * either < shared < either:
                    counts[row, 0] += _RELATIVE_SCALE * (shared / either - _LEAST_ALIKE) ** 2
                    counts[row, 1] += shared > _DERIVATIVE_SHARE * sizes[row]


def train_family(words: np.ndarray, counts: np.ndarray, *, epochs: int = 16, seed: int = 0) -> FamilyNetwork:
    rng = np.random.default_rng(seed)
    start = random_weights((FINGERPRINT_BITS, _WIDTH, counts.shape[1]), rng)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in start.items()}
    targets = torch.from_numpy(np.log1p(counts))
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.98), weight_decay=0.1, fused=True)
    batches = len(words) // _BATCH + 1
    for epoch in range(epochs):
        for number, batch in enumerate(np.array_split(rng.permutation(len(words)), batches)):
            progress = (epoch + (number + 0.5) / batches) / epochs
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(progress / 0.05, 1 - progress)
            with fast_precision(targets.device):
                outputs = forward(weights, torch.from_numpy(unpack_bits(words[batch])).float())
            optimiser.zero_grad()
            functional.mse_loss(outputs.float(), targets[batch]).backward()
            optimiser.step()
    return FamilyNetwork({name: tensor.detach().numpy() for name, tensor in weights.items()})
