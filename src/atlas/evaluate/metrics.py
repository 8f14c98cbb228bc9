"""Rank metrics on flat arrays. A tie takes its expected value over every order of the tied candidates."""

from typing import NamedTuple

import numpy as np

from atlas.spectra.peaks import owners

CUTOFF = 25
RESAMPLES = 2000

_BLOCK = 100  # resamples drawn at once, which bounds memory


class Placings(NamedTuple):
    """Where each query's best-scored correct candidate stands in its pool."""

    ahead: np.ndarray  # candidates that score higher
    tied: np.ndarray  # candidates with its score, itself included; 0 when the pool lacks the answer
    correct: np.ndarray  # correct candidates among the tied

    def take(self, queries: np.ndarray) -> "Placings":
        return Placings(*(column[queries] for column in self))

    def hit_rates(self, depth: int = CUTOFF) -> np.ndarray:
        """The chance of a correct candidate within the first 1, 2, ... `depth`: a row per query."""
        drawn = np.arange(depth) - self.ahead[:, None]  # tied candidates placed before each rank
        left = np.maximum(self.tied[:, None] - drawn, 1)
        hit_here = np.where(drawn >= 0, np.minimum(self.correct[:, None] / left, 1), 0)
        return 1 - np.cumprod(1 - hit_here, axis=1)

    def reciprocal_ranks(self, cutoff: int = CUTOFF) -> np.ndarray:
        """The expected 1/rank, which is 0 past the cutoff and for an absent answer."""
        first_hit = np.diff(self.hit_rates(cutoff), axis=1, prepend=0)
        return (first_hit / np.arange(1, cutoff + 1)).sum(axis=1)

    def expected_ranks(self) -> np.ndarray:
        """The expected rank, from 1; NaN for an absent answer."""
        return np.where(self.correct > 0, self.ahead + (self.tied + 1) / (self.correct + 1), np.nan)


def place_answers(scores: np.ndarray, is_answer: np.ndarray, offsets: np.ndarray) -> Placings:
    """Query `i` has the candidates `offsets[i]:offsets[i + 1]`, in any order. Higher is better; NaN is last."""
    queries, owner = len(offsets) - 1, owners(offsets)
    scores = np.where(np.isnan(scores), -np.inf, scores)
    best = np.full(queries, np.nan)
    np.fmax.at(best, owner[is_answer], scores[is_answer])
    level = scores == best[owner]
    counted = (scores > best[owner], level, level & is_answer)
    return Placings(*(np.bincount(owner[chosen], minlength=queries) for chosen in counted))


def place_by_chance(is_answer: np.ndarray, offsets: np.ndarray) -> Placings:
    """The placings of a ranking that shuffles each pool."""
    return place_answers(np.zeros(len(is_answer)), is_answer, offsets)


def bootstrap_interval(values: np.ndarray, *, groups: np.ndarray | None = None) -> tuple[float, float]:
    """The 95% interval of the mean. Values that share a group number (from 0, no gaps) are resampled together."""
    groups = np.arange(len(values)) if groups is None else groups
    sums, sizes = np.bincount(groups, values), np.bincount(groups)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=(_BLOCK, len(sums))) for _ in range(RESAMPLES // _BLOCK))
    means = [sums[draw].sum(axis=1) / sizes[draw].sum(axis=1) for draw in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def paired_bootstrap(
    first: np.ndarray, second: np.ndarray, *, groups: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The mean of `first - second` over the same queries, and its 95% interval."""
    return float(np.mean(first - second)), *bootstrap_interval(first - second, groups=groups)
