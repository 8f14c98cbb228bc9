"""From labelled spectra to a model folder."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from atlas.errors import AtlasError
from atlas.evaluate.folds import group_positions
from atlas.formats.fold_pointers import sha256_of
from atlas.formats.tables import write_table
from atlas.models.folder import (
    BUNDLED,
    CARD,
    DROPPED_SPECTRA,
    FAMILY_WEIGHTS,
    FUSION_WEIGHTS,
    SEEN_STRUCTURES,
    read_seen,
)
from atlas.models.predictor import Predictor, choose_device
from atlas.training.cache import signature
from atlas.training.exclusion import find_listed
from atlas.training.fingerprint import train_fingerprint
from atlas.training.isomers import load_isomers
from atlas.training.library import load_library
from atlas.training.loop import train_networks, untrained_predictor
from atlas.training.settings import Settings
from atlas.training.validation import Validation

_WORK = "unfinished"  # the cache and checkpoints, inside the model folder until it is whole
_VALIDATION_QUERIES = 300
_log = logging.getLogger(__name__)


def train_model(
    spectra: Sequence[Path],
    output: Path,
    settings: Settings | None = None,
    *,
    init: Path | None = None,
    decoys: Sequence[Path] = (),
    exclude: Sequence[Path] = (),
    cache: Path | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Train the predictor and the fingerprint network, and return the model's card.

    The same call resumes a killed run. `init` is a model folder to fine-tune, `decoys` are structure files that supply
    isomers, and the molecules of the `exclude` files are neither trained nor validated on.
    """
    settings = settings or Settings()
    chosen_device = choose_device(device)
    predictor = Predictor.load(init, device=device) if init else None
    run = signature([*spectra, *decoys, *exclude, *filter(None, [init])], len(decoys), len(exclude), settings)
    if (output / CARD).exists() and (card := json.loads((output / CARD).read_text())).get("run") == run:
        _log.info("%s already holds this model.", output)
        return card
    work = _claim(output, run)

    _log.info("Reading and checking the spectra.")
    library = load_library(spectra, cache or work)
    reasons = Counter(library.dropped["reason"].to_pylist())
    _log.info("Kept %s spectra and dropped %s.", f"{library.peaks.size:,}", f"{reasons.total():,}")
    for reason, count in reasons.most_common(8):
        _log.info("%10s  %s", f"{count:,}", reason)
    excluded = find_listed(library, exclude)
    seen_before = read_seen(init) if init else pa.array([], pa.string())
    held_out = group_positions(library.formulas) < settings.validation_share
    training = ~excluded & ~held_out & np.isin(np.arange(len(excluded)), library.molecules)
    views = np.flatnonzero(training[library.view_molecules])
    if not len(views):
        raise AtlasError(f"No spectrum of {spectra[0]} is left to train on. Check its labels, and what is excluded.")
    _log.info("Training on %s molecules, with %s excluded.", f"{training.sum():,}", f"{excluded.sum():,}")

    isomers = load_isomers(library, decoys, cache or work)
    seen_keys = set(seen_before.to_pylist())
    fresh = held_out & ~excluded & np.array([key not in seen_keys for key in library.keys])
    validation = Validation.of(
        library, isomers, np.flatnonzero(fresh[library.view_molecules]), most=_VALIDATION_QUERIES
    )
    if settings.validation_share and not validation:
        _log.info("No held-out molecule is new to the model and has isomers (see --decoys), so there is no MRR to log.")

    if predictor is None:
        predictor = untrained_predictor(library, views, settings, chosen_device)
    elif validation:
        _log.info("Before fine-tuning: %s", _describe(_validate(validation, predictor)))
    figures = {}
    # Molecules that training must not see are no decoys either.
    allowed = isomers.without(np.flatnonzero(~training))
    for number, epoch, losses in train_networks(predictor, library, allowed, views, settings, work):
        so_far = Predictor(predictor.networks[: number + 1], predictor.vocabulary)
        figures = _validate(validation, so_far)
        place = f"Network {number + 1} of {len(predictor.networks)}, epoch {epoch} of {settings.epochs}"
        _log.info("%s: %s", place, _describe(losses | figures))
    predictor.save(output)

    _log.info("Training the fingerprint network.")
    train_fingerprint(
        library, allowed, training, output, init=init, epochs=3 * settings.epochs, seed=settings.seed,
        device=chosen_device,
    )  # fmt: skip
    for name in (FUSION_WEIGHTS, FAMILY_WEIGHTS):  # a stacker goes with the channels that it was fitted on
        if (inherited := (init or BUNDLED) / name).exists():
            shutil.copyfile(inherited, output / name)
    keys = sorted(seen_keys.union(library.keys[training]))
    pq.write_table(pa.table({"inchikey14": keys}), output / SEEN_STRUCTURES, compression="zstd")
    write_table(library.dropped, output / DROPPED_SPECTRA)
    card = {
        "run": run,
        "spectral_atlas": version("spectral-atlas"),
        "spectra": [_describe_file(path) for path in spectra],
        "decoys": [_describe_file(path) for path in decoys],
        "started_from": json.loads((init / CARD).read_text()) if init and (init / CARD).exists() else None,
        "settings": asdict(settings)
        | {"networks": len(predictor.networks), "shape": asdict(predictor.networks[0].shape)},
        "molecules": {"trained_on": int(training.sum()), "excluded": int(excluded.sum()), "seen": len(keys)},
        "spectra_trained_on": int(training[library.molecules].sum()),
        "spectra_dropped": dict(reasons.most_common()),
        "validation": figures or _validate(validation, predictor),
    }
    (output / CARD).write_text(json.dumps(card, indent=2) + "\n")
    shutil.rmtree(work.parent)
    return card


def _claim(output: Path, run: str) -> Path:
    """The run's work folder. Refuses an output that holds anything but this run, or runs that trained nothing."""
    work = output / _WORK / run
    started = list(output.glob(f"{_WORK}/*/checkpoint*.safetensors"))
    if started and not work.exists():
        raise AtlasError(
            f"{output} holds an unfinished run with other inputs or settings. Repeat its command, or change -o."
        )
    if not started and any(path.name != _WORK for path in output.glob("*")):
        raise AtlasError(f"{output} already holds something else. Choose a new or empty folder.")
    work.mkdir(parents=True, exist_ok=True)
    return work


def _validate(validation: Validation | None, predictor: Predictor) -> dict[str, float]:
    if validation is None:
        return {}
    ranks = validation.reciprocal_ranks(predictor)
    return {"MRR": float(ranks.mean()), "chance": float(validation.chance().mean()), "queries": len(ranks)}


def _describe(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())


def _describe_file(path: Path) -> dict[str, str | None]:
    return {"name": path.name, "sha256": sha256_of(path) if path.is_file() else None}
