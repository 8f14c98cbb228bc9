"""Training the fingerprint network."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from atlas.models.fingerprint_inputs import choose_vocabulary
from atlas.models.fingerprint_network import FingerprintNetwork
from atlas.models.folder import FINGERPRINT_WEIGHTS
from atlas.models.network import fast_precision
from atlas.models.perceptron import forward, random_weights
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, unpack_bits
from atlas.training.fingerprint_examples import draw_decoys, draw_spectra
from atlas.training.isomers import Isomers
from atlas.training.library import Library
from atlas.training.newton import fit_logistic

_WIDTH = 512
_BATCH = 256
_DROPOUT = 0.35
_LEARNING_RATE, _FINE_TUNING_RATE = 3e-3, 6e-4
# The loss is the bits' cross-entropy, plus picking the molecule among its isomers, and among the rest of its batch.
_BIT_WEIGHT, _ISOMER_WEIGHT, _BATCH_WEIGHT = 0.01, 2.0, 0.6
_TEMPERATURE = 10.0
_CALIBRATING_SHARE, _MOST_CALIBRATING = 0.02, 400  # molecules set aside for Platt scaling
_MOST_FOR_STATISTICS = 50_000


def train_fingerprint(
    library: Library,
    isomers: Isomers,
    training: np.ndarray,
    output: Path,
    *,
    init: Path | None = None,
    epochs: int = 40,
    seed: int = 0,
    device: str | torch.device = "cpu",
) -> None:
    """Fit on the molecules flagged in `training`, and write the weights into the model folder `output`.

    `isomers` must be without the molecules that training may not see. `init` is a model folder to start from.
    Only one batch of inputs exists at a time.
    """
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    molecules = rng.permutation(np.intersect1d(np.flatnonzero(training), library.view_molecules))
    aside = min(int(len(molecules) * _CALIBRATING_SHARE), _MOST_CALIBRATING)
    views = np.flatnonzero(np.isin(library.view_molecules, molecules[aside:]))
    if init is not None and (init / FINGERPRINT_WEIGHTS).exists():
        network, rate = FingerprintNetwork.load(init / FINGERPRINT_WEIGHTS), _FINE_TUNING_RATE
    else:
        network, rate = _untrained(library, isomers, rng.permutation(views)[:_MOST_FOR_STATISTICS], rng), _LEARNING_RATE

    weights = {name: torch.tensor(array, device=device, requires_grad=True) for name, array in network.weights.items()}
    base = torch.tensor(network.base_log_odds, device=device)
    optimiser = torch.optim.AdamW(weights.values(), rate, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    batches = math.ceil(len(views) / _BATCH)
    for epoch in range(epochs):
        for number, batch in enumerate(np.array_split(rng.permutation(views), batches)):
            progress = (epoch + (number + 0.5) / batches) / epochs
            optimiser.param_groups[0]["lr"] = rate * min(progress / 0.05, 1 - progress)
            answers = library.view_molecules[batch]
            decoys = draw_decoys(isomers, answers, rng)
            inputs = torch.from_numpy(network.encoder(draw_spectra(library, batch, rng, distort=True))).to(device)
            with fast_precision(base.device):
                outputs = forward(weights, inputs, partial(functional.dropout, p=_DROPOUT))
            optimiser.zero_grad()
            _loss(outputs.float(), base, isomers.words, answers, decoys).backward()
            optimiser.step()

    trained = {name: tensor.detach().cpu().numpy() for name, tensor in weights.items()}
    calibration = network.calibration
    if aside:
        held = np.flatnonzero(np.isin(library.view_molecules, molecules[:aside]))
        shifts = forward(trained, network.encoder(draw_spectra(library, held, rng)))
        columns = np.stack(np.broadcast_arrays(shifts, network.base_log_odds, np.float32(1)), axis=-1).reshape(-1, 3)
        bits = unpack_bits(isomers.words[library.view_molecules[held]]).ravel()
        calibration = fit_logistic(columns, bits, start=calibration, penalty=100.0).astype(np.float32)
    FingerprintNetwork(network.vocabulary, trained, network.base_log_odds, calibration).save(
        output / FINGERPRINT_WEIGHTS
    )


def _untrained(library: Library, isomers: Isomers, views: np.ndarray, rng: np.random.Generator) -> FingerprintNetwork:
    vocabulary = choose_vocabulary(draw_spectra(library, views, rng))
    bits = unpack_bits(isomers.words[np.unique(library.view_molecules[views])])
    counts = bits.sum(axis=0)
    weights = random_weights((len(vocabulary), _WIDTH, FINGERPRINT_BITS), rng)
    base_log_odds = np.log((counts + 0.5) / (len(bits) - counts + 0.5)).astype(np.float32)
    return FingerprintNetwork(vocabulary, weights, base_log_odds, np.array([1, 1, 0], np.float32))


def _loss(
    outputs: torch.Tensor, base: torch.Tensor, words: np.ndarray, answers: np.ndarray, decoys: np.ndarray
) -> torch.Tensor:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(outputs.device)

    bits = tensor(unpack_bits(words[answers])).float()
    bit_loss = functional.binary_cross_entropy_with_logits(outputs + base, bits, reduction="sum")
    # Half way between a likelihood and a likelihood ratio, as the stacker comes to weigh them.
    gains = (outputs + base / 2) / _TEMPERATURE
    scores = gains @ bits.T
    contested = np.flatnonzero(decoys[:, 0] >= 0)
    decoy_scores = (tensor(unpack_bits(words[decoys[contested]])).float() @ gains[contested, :, None])[..., 0]
    margins = (decoy_scores - scores.diagonal()[contested, None]).masked_fill(tensor(decoys[contested] < 0), -math.inf)
    isomer_loss = functional.pad(margins, (1, 0)).logsumexp(dim=1).sum()
    batch_loss = (scores.logsumexp(dim=1) - scores.diagonal()).sum()
    return (_BIT_WEIGHT * bit_loss + _ISOMER_WEIGHT * isomer_loss + _BATCH_WEIGHT * batch_loss) / len(answers)
