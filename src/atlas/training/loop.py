"""The predictor's training loop, which a rerun picks up where it was killed."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

from atlas.models.ions import Vocabulary
from atlas.models.network import Network
from atlas.models.predictor import Predictor
from atlas.training.cache import save_whole
from atlas.training.isomers import Isomers
from atlas.training.library import Library
from atlas.training.losses import Losses, compute_losses
from atlas.training.optimiser import Optimiser
from atlas.training.sampling import draw_batches
from atlas.training.settings import Settings
from atlas.training.vocabulary import learn_vocabulary

_CHECKPOINT_EVERY_S = 60


def untrained_predictor(library: Library, views: np.ndarray, settings: Settings, device: torch.device) -> Predictor:
    vocabulary = learn_vocabulary(library, views, settings.shape, np.random.default_rng(settings.seed))
    networks = []
    for number in range(settings.networks):
        torch.manual_seed(settings.seed + number)
        networks.append(Network(settings.shape).to(device))
    return Predictor(networks, vocabulary)


def train_networks(
    predictor: Predictor, library: Library, isomers: Isomers, views: np.ndarray, settings: Settings, work: Path
) -> Iterator[tuple[int, int, dict[str, float]]]:
    """Train in place, and after each epoch yield the network's number from 0, the epoch's from 1, and mean losses."""
    for number, network in enumerate(predictor.networks):
        own, checkpoint = replace(settings, seed=settings.seed + number), work / f"checkpoint-{number}.safetensors"
        for epoch, losses in _run_epochs(network, predictor.vocabulary, library, isomers, views, own, checkpoint):
            yield number, epoch, losses


def _run_epochs(
    network: Network,
    vocabulary: Vocabulary,
    library: Library,
    isomers: Isomers,
    views: np.ndarray,
    settings: Settings,
    checkpoint: Path,
) -> Iterator[tuple[int, dict[str, float]]]:
    optimiser = Optimiser(network, learning_rate=settings.learning_rate, weight_decay=settings.weight_decay)
    first_epoch = first_batch = 0
    if checkpoint.exists():
        state = load_file(checkpoint)
        first_epoch, first_batch = state["position"].tolist()
        optimiser.restore(state)

    def save(epoch: int, batch: int) -> float:
        save_whole(optimiser.state() | {"position": np.array([epoch, batch])}, checkpoint)
        return time.monotonic()

    saved_at = time.monotonic()
    for epoch in range(first_epoch, settings.epochs):
        decoys = settings.decoys if epoch >= round(settings.epochs * (1 - settings.ranking_share)) else 0
        batch_size = settings.batch_size // 2 if decoys else settings.batch_size
        # Every draw depends only on the seed and the position, so a resumed run repeats an unbroken one.
        rng = np.random.default_rng([settings.seed, epoch])
        batches = draw_batches(library, isomers, views, batch_size=batch_size, decoys=decoys, rng=rng)
        seeds = rng.integers(2**31, size=len(batches))
        history = []
        network.train()
        for number in range(first_batch, len(batches)):
            if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S:
                saved_at = save(epoch, number)
            torch.default_generator.manual_seed(int(seeds[number]))
            ion_type, examples = batches[number]
            losses = compute_losses(network, vocabulary, library, isomers.graphs, examples, ion_type)
            optimiser.step(losses.total(settings.ranking_weight), (epoch + number / len(batches)) / settings.epochs)
            history.append([loss.item() for loss in losses])
        first_batch, saved_at = 0, save(epoch + 1, 0)
        network.eval()
        yield epoch + 1, dict(zip(Losses._fields, np.mean(history, axis=0).tolist(), strict=True))
    network.eval()
