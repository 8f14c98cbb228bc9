"""Running the channels on a batch of pools, and fusing what they find."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.models.evidence import CHANNELS, Evidence, channel_of
from atlas.models.folder import BUNDLED, FAMILY_WEIGHTS, FINGERPRINT_WEIGHTS, FUSION_WEIGHTS
from atlas.models.segments import ranks_within
from atlas.models.stacker import Stacker
from atlas.query.pools import Pools
from atlas.spectra.peaks import owners
from atlas.store.reader import Store

OPT_IN = ("fragments",)
SHORTLIST = 50  # the candidates of a molecule that `fragments` checks when other channels have ordered them
_CLEAR_PEAK = 0.02  # of the base peak: weaker ones are often noise, and are not counted


def choose_channels(store: Store, requested: Sequence[str] | None) -> tuple[str, ...]:
    """The channels asked for, where `default` stands for all that the atlas can serve without RDKit."""
    lacking = _lacking(store)
    defaults = [name for name in CHANNELS if name not in lacking and name not in OPT_IN]
    names = [name.strip().lower() for name in (requested.split(",") if isinstance(requested, str) else requested or ())]
    chosen = {each for name in filter(None, names) for each in (defaults if name == "default" else [name])}
    if unknown := chosen - set(CHANNELS):
        raise AtlasError(f"There is no channel {min(unknown)!r}. Choose from: {', '.join(CHANNELS)}, default.")
    if impossible := chosen & lacking.keys():
        raise AtlasError(f"The {min(impossible)} channel needs {lacking[min(impossible)]}.")
    return tuple(name for name in CHANNELS if name in (chosen or defaults))


def candidate_columns(store: Store, channels: Sequence[str], ion_types: Collection[str]) -> list[str]:
    return list(dict.fromkeys(name for channel in channels for name in _module(channel).columns(store, ion_types)))


def fuse(store: Store, pools: Pools, channels: Sequence[str]) -> dict[str, np.ndarray]:
    """For each pair: `score`, `probability`, `confidence`, each channel's part of the score, and every feature."""
    stacker = load_stacker(store, pools.options.fusion)
    evidence = gather_evidence(store, pools, channels, stacker)
    fused = stacker.fuse(with_stand_ins(evidence, stacker))
    columns = {
        "score": fused.score,
        "probability": fused.probability,
        "confidence": fused.confidence[evidence.molecules],
        **{f"{channel}_contribution": values for channel, values in fused.contributions.items()},
        **evidence.features,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def load_stacker(store: Store, folder: Path | str | None = None) -> Stacker:
    return Stacker.load(stacker_file(store, folder))


def stacker_file(store: Store, folder: Path | str | None = None) -> Path:
    """In the folder that `atlas calibrate` wrote; else the atlas's own; else the bundled one."""
    if folder is not None:
        return Path(folder) / FUSION_WEIGHTS if Path(folder).is_dir() else Path(folder)
    own = store.model_folder / FUSION_WEIGHTS
    return own if own.exists() else BUNDLED / FUSION_WEIGHTS


def gather_evidence(store: Store, pools: Pools, channels: Sequence[str], stacker: Stacker | None = None) -> Evidence:
    """With a stacker, `fragments` checks only the candidates that the other channels put first."""
    features: dict[str, np.ndarray] = {}
    for channel in channels:
        if channel != "fragments":
            features |= _module(channel).features(store, pools)
    formulas = np.from_dlpack(pc.rank(pools.structures["formula"], tiebreaker="dense"))
    formulas, seen = formulas.astype(np.int64), pools.structures["seen"].to_numpy()
    rows = pools.candidate_rows
    evidence = Evidence(features, formulas[rows], seen[rows], pools.candidate_offsets, _covariates(pools))
    if "fragments" not in channels:
        return evidence
    shortlisted = None
    if stacker and set(channels) - {"fragments", "family", "prior", "library"}:
        score = stacker.fuse(with_stand_ins(evidence, stacker)).score
        shortlisted = ranks_within(score, evidence.molecules) <= SHORTLIST
    return replace(evidence, features=features | _module("fragments").features(store, pools, shortlisted))


def with_stand_ins(evidence: Evidence, stacker: Stacker) -> Evidence:
    """A predictor that the stacker was not fitted on counts only where the atlas's own has no spectrum."""
    features = dict(evidence.features)
    for name, values in evidence.features.items():
        own = f"predicted_{name.rpartition('_')[2]}"
        if channel_of(name) == "predicted" and not stacker.knows(name):
            features[own] = np.where(np.isnan(features.get(own, values)), values, features.get(own, values))
    return replace(evidence, features=features)


def clear_peak_counts(pools: Pools) -> np.ndarray:
    """For each molecule, in its richest ion."""
    ions = pools.ions
    counts = np.zeros(len(pools.molecule_ids))
    np.maximum.at(
        counts, ions.molecule, np.bincount(owners(ions.peaks.offsets), ions.peaks.intensity >= _CLEAR_PEAK, ions.size)
    )
    return counts


def _covariates(pools: Pools) -> dict[str, np.ndarray]:
    ions, size = pools.ions, len(pools.molecule_ids)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(ions.molecule, values, size) / np.bincount(ions.molecule, minlength=size)

    return {
        "peaks": np.log(clear_peak_counts(pools).clip(1, 80) / 12),
        "mass": np.log(mean(ions.neutral_mass).clip(100, 1200) / 350) / 0.4,
        "negative": mean(ions.polarity < 0),
        "sodium": mean(ions.ion_type == "[M+Na]+"),
        "adducts": np.log(np.bincount(ions.molecule, ~ions.guessed, size).clip(1, 3)),
    }


def _lacking(store: Store) -> dict[str, str]:
    """What each channel that cannot run would need."""
    lacking = {}
    if not store.manifest.predictors:
        lacking["predicted"] = "predicted spectra, and this atlas has none"
    for channel, weights in (("fingerprint", FINGERPRINT_WEIGHTS), ("family", FAMILY_WEIGHTS)):
        if not (store.model_folder / weights).exists():
            lacking[channel] = f"{weights} in the model that the atlas was built with"
    if not len(store.library):
        lacking |= dict.fromkeys(("library", "analog"), "measured spectra: add them with `atlas add --library`")
    if find_spec("rdkit") is None:
        lacking["fragments"] = "RDKit, which is not installed"
    return lacking


def _module(channel: str) -> Any:
    return import_module(f"atlas.query.channels.{channel}")
