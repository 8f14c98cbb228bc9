"""What the channels found for a batch of molecules, and the terms that the stacker weighs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from atlas.models.segments import ranks_within, segment_max, segment_mean
from atlas.spectra.peaks import offsets_from_counts, owners

CHANNELS = ("predicted", "fingerprint", "analog", "library", "fragments", "family", "prior")
_RAREST_MEMBERS = 0.02  # of a pool: one member among thousands gains no more
_STRONG_MATCH = 0.6  # few decoys reach it
_OUTWEIGHED_BY_THE_LIBRARY = ("predicted_overlap", "analog_score", "family_score")
_WIDEST_LEVEL = 3.0  # standard deviations: the stacker does not extrapolate further


def channel_of(name: str) -> str:
    """Of a feature or a term."""
    return name.partition("_")[0]


@dataclass(frozen=True)
class Evidence:
    features: dict[str, np.ndarray]  # for each pair of a molecule and a candidate; NaN for no evidence
    formulas: np.ndarray  # for each pair, a number that isomers share
    seen: np.ndarray  # for each pair, whether the models were trained on the candidate
    offsets: np.ndarray  # molecule `i` has the pairs `offsets[i]:offsets[i + 1]`
    covariates: dict[str, np.ndarray]  # for each molecule, roughly centred and of unit spread

    @cached_property
    def molecules(self) -> np.ndarray:
        return owners(self.offsets)

    @property
    def size(self) -> int:
        """The number of molecules."""
        return len(self.offsets) - 1

    @classmethod
    def concatenate(cls, parts: Sequence["Evidence"]) -> "Evidence":
        names = dict.fromkeys(name for part in parts for name in part.features)
        blanks = [np.full(len(part.formulas), np.nan, np.float32) for part in parts]
        return cls(
            {n: np.concatenate([p.features.get(n, b) for p, b in zip(parts, blanks, strict=True)]) for n in names},
            np.concatenate([part.formulas for part in parts]),
            np.concatenate([part.seen for part in parts]),
            offsets_from_counts(np.concatenate([np.diff(part.offsets) for part in parts])),
            {name: np.concatenate([part.covariates[name] for part in parts]) for name in parts[0].covariates},
        )

    def select(self, pairs: np.ndarray) -> "Evidence":
        """Only the flagged pairs, and only the molecules that keep one."""
        counts = np.bincount(self.molecules[pairs], minlength=self.size)
        return Evidence(
            {name: values[pairs] for name, values in self.features.items()},
            self.formulas[pairs],
            self.seen[pairs],
            offsets_from_counts(counts[counts > 0]),
            {name: values[counts > 0] for name, values in self.covariates.items()},
        )

    def only(self, channels: Sequence[str]) -> "Evidence":
        return replace(self, features={n: v for n, v in self.features.items() if channel_of(n) in channels})

    def centred(self, name: str) -> np.ndarray:
        """A feature less its mean over the molecule's candidates."""
        return self.features[name] - segment_mean(self.features[name], self.offsets)[self.molecules]

    def measure(self, name: str) -> dict[str, float]:
        """The scales that put a feature's terms and levels near 1."""
        best = segment_max(self.features[name], self.offsets)
        return {
            f"scale/{name}": float(np.sqrt(np.nanmean(segment_mean(self.centred(name) ** 2, self.offsets)))) or 1.0,
            f"centre/{name}": float(np.nanmean(best)),
            f"spread/{name}": float(np.nanstd(best)) or 1.0,
        }


def make_terms(evidence: Evidence, scales: Mapping[str, float]) -> dict[str, np.ndarray]:
    """For each pair, the numbers whose weighted sums are the channels' log-odds."""
    terms = {}
    families = evidence.molecules * (evidence.formulas.max(initial=0) + 1) + evidence.formulas
    for name, values in evidence.features.items():
        if name in ("prior_score", "prior_popularity"):
            terms[f"{name}/value"] = np.nan_to_num(values)
        elif name == "library_member":  # the fewer members a pool has, the more of the prior each one gets
            members = segment_mean(values, evidence.offsets)[evidence.molecules]
            terms[f"{name}/value"] = np.nan_to_num(values)
            terms[f"{name}/rarity"] = np.nan_to_num(-values * np.log(members + _RAREST_MEMBERS))
        elif name == "library_score":  # a match means the same however many candidates have none
            terms[f"{name}/known"] = ~np.isnan(values)
            terms[f"{name}/lag"] = np.nan_to_num(values - segment_max(values, evidence.offsets)[evidence.molecules])
            terms[f"{name}/strong"] = np.nan_to_num((values - _STRONG_MATCH) / (1 - _STRONG_MATCH)).clip(0)
        elif f"scale/{name}" in scales and channel_of(name) != "library":
            centred = evidence.centred(name) / scales[f"scale/{name}"]
            if channel_of(name) == "fragments":  # what missed the shortlist gains nothing by it
                centred = np.where(
                    np.isnan(centred), -segment_max(-centred, evidence.offsets)[evidence.molecules], centred
                )
            centred = terms[f"{name}/value"] = np.nan_to_num(centred)
            if name.endswith("_score"):
                spread = np.sqrt(segment_mean(centred**2, evidence.offsets))[evidence.molecules]
                terms[f"{name}/standing"] = centred / (spread + 0.25)
                present = spread > 0
                terms[f"{name}/isomer_rank"] = -np.log(ranks_within(centred, families)) * present
    # The networks remember the spectra that they were trained on, so the library has less to add about those.
    terms |= {f"{name}_seen": terms[name] * evidence.seen for name in terms if channel_of(name) == "library"}
    # Where a candidate has spectra of its own, the other channels count for less.
    for name in _OUTWEIGHED_BY_THE_LIBRARY:
        if {"library_member/value", f"{name}/value"} <= terms.keys():
            terms[f"{name}/member"] = terms["library_member/value"] * terms[f"{name}/value"]
    return {name: values.astype(np.float32) for name, values in terms.items()}


def make_context(evidence: Evidence, scales: Mapping[str, float]) -> dict[str, np.ndarray]:
    """For each molecule, what decides how far each channel is trusted."""
    context = {**evidence.covariates, "pool": np.log(np.diff(evidence.offsets).clip(2, 2000) / 50) / 1.5}
    context |= {f"without_{channel}": np.ones(evidence.size) for channel in CHANNELS if channel != "prior"}
    for name, values in evidence.features.items():
        if channel_of(name) != "prior":
            best = segment_max(values, evidence.offsets)
            context[f"without_{channel_of(name)}"] *= np.isnan(best)
            if name.endswith(("_score", "_hit")) and f"scale/{name}" in scales:
                context[f"best_{name}"] = level(name, best, scales)
    context["with_fragments"] = 1 - context.pop("without_fragments")  # so that the default channels give all zeros
    return context


def level(name: str, values: np.ndarray, scales: Mapping[str, float]) -> np.ndarray:
    """How values of a feature compare with the best that a molecule's candidates usually reach."""
    standard = (values - scales[f"centre/{name}"]) / scales[f"spread/{name}"]
    return np.nan_to_num(standard).clip(-_WIDEST_LEVEL, _WIDEST_LEVEL)
