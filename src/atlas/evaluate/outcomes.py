"""How each query fared, and the figures that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from atlas.evaluate.metrics import Placings, bootstrap_interval, place_answers, place_by_chance

DEPTH = 20
HEADLINE_RANKS = (1, 5, 10, 20)
SMALL_POOL = 5


@dataclass(frozen=True)
class Outcomes:
    placings: Placings
    chance: Placings
    pool_sizes: np.ndarray
    molecules: np.ndarray  # for each query, the number of its molecule

    @classmethod
    def of(
        cls, scores: np.ndarray, is_answer: np.ndarray, offsets: np.ndarray, molecules: np.ndarray | None = None
    ) -> "Outcomes":
        """Without `molecules`, each query is one of its own."""
        placings, sizes = place_answers(scores, is_answer, offsets), np.diff(offsets)
        molecules = np.arange(len(sizes)) if molecules is None else molecules
        return cls(placings, place_by_chance(is_answer, offsets), sizes, molecules)

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Of parts that share no molecule."""
        firsts = np.cumsum([0, *(part.molecules.max() + 1 for part in parts)])
        return cls(
            Placings(*np.concatenate([part.placings for part in parts], axis=1)),
            Placings(*np.concatenate([part.chance for part in parts], axis=1)),
            np.concatenate([part.pool_sizes for part in parts]),
            np.concatenate([part.molecules + first for part, first in zip(parts, firsts, strict=False)]),
        )

    def take(self, queries: np.ndarray) -> "Outcomes":
        molecules = np.unique(self.molecules[queries], return_inverse=True)[1]
        return Outcomes(self.placings.take(queries), self.chance.take(queries), self.pool_sizes[queries], molecules)

    def headline_values(self) -> dict[str, np.ndarray]:
        """For each query."""
        hits = self.placings.hit_rates(DEPTH)
        return {"mrr": self.placings.reciprocal_ranks()} | {f"rank_at_{k}": hits[:, k - 1] for k in HEADLINE_RANKS}

    def figures(self) -> dict[str, Any]:
        intervals = {
            f"{name}_interval": bootstrap_interval(values, groups=self.molecules)
            for name, values in self.headline_values().items()
        }
        return {
            "queries": len(self.molecules),
            "molecules": int(self.molecules.max()) + 1,
            **_rank_figures(self.placings),
            **intervals,
            "in_pool": float(np.mean(self.placings.correct > 0)),
            "median_pool": float(np.median(self.pool_sizes)),
            "empty_pools": int(np.sum(self.pool_sizes == 0)),
            "small_pools": int(np.sum((self.pool_sizes > 0) & (self.pool_sizes < SMALL_POOL))),
            "chance": _rank_figures(self.chance),
        }


def _rank_figures(placings: Placings) -> dict[str, Any]:
    ranks = placings.expected_ranks()[placings.correct > 0]
    return {
        "mrr": float(placings.reciprocal_ranks().mean()),
        "rank_at": {str(k): float(share) for k, share in enumerate(placings.hit_rates(DEPTH).mean(axis=0), 1)},
        "mean_rank": float(ranks.mean()) if len(ranks) else None,
        "rank_sd": float(ranks.std(ddof=1)) if len(ranks) > 1 else None,
        "median_rank": float(np.median(ranks)) if len(ranks) else None,
    }
