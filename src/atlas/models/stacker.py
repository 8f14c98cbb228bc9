"""The learned fusion: a softmax over the candidates of summed log-odds, each channel's scaled by a trust."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atlas.models.evidence import CHANNELS, Evidence, channel_of, level, make_context, make_terms
from atlas.models.segments import log_softmax, segment_max, segment_sum
from atlas.models.weights import read_weights, write_weights

FORMAT_VERSION = 1
# Stated beliefs, which labelled spectra of well-known compounds would only flatter.
FIXED_WEIGHTS = {"term/prior_score/value": 1.0, "term/prior_popularity/value": 0.5}


class Fused(NamedTuple):
    contributions: dict[str, np.ndarray]  # by channel, for each pair; they add up to the score
    score: np.ndarray  # log-odds against the molecule's other candidates, up to a constant
    probability: np.ndarray  # a molecule's add up to the chance that its answer is among them
    confidence: np.ndarray  # for each molecule, the probability of its best candidate


@dataclass(frozen=True)
class Stacker:
    """Parameters go by name, and one that is not there is zero, so any set of features can be fused."""

    parameters: dict[str, float]

    @classmethod
    def load(cls, path: Path) -> "Stacker":
        return cls({name: value.item() for name, value in read_weights(path, FORMAT_VERSION).items()})

    def save(self, path: Path) -> None:
        write_weights(path, {name: np.array([value]) for name, value in self.parameters.items()}, FORMAT_VERSION)

    def knows(self, feature: str) -> bool:
        return f"scale/{feature}" in self.parameters

    def contributions(self, evidence: Evidence) -> dict[str, np.ndarray]:
        terms, context = make_terms(evidence, self.parameters), make_context(evidence, self.parameters)
        contributions = {}
        for channel in (name for name in CHANNELS if name in set(map(channel_of, evidence.features))):
            own = {name: values for name, values in terms.items() if channel_of(name) == channel}
            trust = np.exp(self._weigh(f"trust/{channel}", context, evidence.size))
            contributions[channel] = self._weigh("term", own, len(evidence.formulas)) * trust[evidence.molecules]
        return contributions

    def fuse(self, evidence: Evidence) -> Fused:
        contributions = self.contributions(evidence)
        score = sum(contributions.values(), np.zeros(len(evidence.formulas)))
        log_shares = log_softmax(score, evidence.offsets)
        absent_log_odds = self._weigh("absent", self.absence_signs(evidence, log_shares), evidence.size)
        probability = np.exp(log_shares - np.logaddexp(0, absent_log_odds)[evidence.molecules])
        return Fused(contributions, score, probability, segment_max(probability, evidence.offsets))

    def absence_signs(self, evidence: Evidence, log_shares: np.ndarray) -> dict[str, np.ndarray]:
        """For each molecule, what hints that its answer is not among the candidates: chiefly a poor best match."""
        shares, offsets = np.exp(log_shares), evidence.offsets
        signs = make_context(evidence, self.parameters)
        signs["constant"] = np.ones(evidence.size)
        signs["top_share"] = np.nan_to_num(segment_max(shares, offsets))
        signs["entropy"] = -segment_sum(shares * log_shares, offsets)
        for name, values in evidence.features.items():
            if channel_of(name) == "library":
                signs[name] = segment_sum(shares * values, offsets)
            elif self.knows(name) and f"term/{name}/value" not in FIXED_WEIGHTS:
                signs[name] = segment_sum(shares * level(name, values, self.parameters), offsets)
        return signs

    def _weigh(self, kind: str, columns: Mapping[str, np.ndarray], size: int) -> np.ndarray:
        weights = self.parameters | FIXED_WEIGHTS
        return sum((weights.get(f"{kind}/{name}", 0.0) * values for name, values in columns.items()), np.zeros(size))
