"""What the channels say of queries whose answers are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from atlas.evaluate.folds import group_positions
from atlas.formats.spectra import read_spectra
from atlas.models.evidence import Evidence
from atlas.models.segments import segment_max
from atlas.query.fusion import candidate_columns, clear_peak_counts, gather_evidence
from atlas.query.options import RankOptions
from atlas.query.pooling import iter_pools
from atlas.query.pools import Pools
from atlas.spectra.schema import with_column
from atlas.store.reader import Store
from atlas.store.shards import numbers
from atlas.training.calibration_queries import Query

_SAME_MEASUREMENT = 0.995  # two measurements of one compound are hardly ever so alike


@dataclass(frozen=True)
class Examples:
    evidence: Evidence
    is_answer: np.ndarray  # for each pair; true once for each molecule
    # For each molecule: `in_library` (whether the library showed other spectra of it), `seen` (by the models),
    # `position` (of its formula, for folds), `in_first_tier`, `peaks` and `mass`.
    facts: dict[str, np.ndarray]

    @classmethod
    def concatenate(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(
            Evidence.concatenate([part.evidence for part in parts]),
            np.concatenate([part.is_answer for part in parts]),
            {name: np.concatenate([part.facts[name] for part in parts]) for name in parts[0].facts},
        )

    def select(self, molecules: np.ndarray) -> "Examples":
        """The flagged molecules."""
        pairs = molecules[self.evidence.molecules]
        facts = {name: values[molecules] for name, values in self.facts.items()}
        return Examples(self.evidence.select(pairs), self.is_answer[pairs], facts)


def collect_examples(
    store: Store, queries: Sequence[Query], channels: Sequence[str], options: RankOptions, *, hide: bool
) -> Iterator[Examples]:
    """The queries whose answer is among their candidates.

    With `hide`, the library keeps each query's own molecule from it. Without, only the queries come back for which
    it has other spectra of that molecule.
    """
    spectra = pa.concat_tables(
        with_column(query.spectra, "molecule_id", pa.array([str(number)] * len(query.spectra)))
        for number, query in enumerate(queries)
    )
    hidden = {str(number): query.tautomer_hash for number, query in enumerate(queries)} if hide else None
    for pools in iter_pools(
        store,
        read_spectra(spectra),
        lambda ion_types: ["tautomer_hash", *candidate_columns(store, channels, ion_types)],
        replace(options, hidden=hidden),
    ):
        own = [queries[int(name)] for name in pools.molecule_ids]
        is_answer = _mark_answers(pools, own)
        if not is_answer.any() or pools.options.tolerance != options.tolerance:  # spectra of low resolution
            continue
        evidence = gather_evidence(store, pools, channels)
        solved = np.bincount(pools.pair_molecules, is_answer, len(own)) > 0
        evidence, answers = evidence.select(solved[evidence.molecules]), pools.candidate_rows[is_answer]
        is_answer = is_answer[solved[pools.pair_molecules]]
        facts = {
            "in_library": np.full(len(answers), not hide),
            "seen": pools.structures["seen"].to_numpy()[answers],
            "position": group_positions(query.formula for query in own)[solved],
            "in_first_tier": pools.structures["tier"].to_numpy()[answers] == store.manifest.tiers[0].name,
            "peaks": clear_peak_counts(pools)[solved],
            "mass": numbers(pools.structures["mass"])[answers],
        }
        examples = Examples(evidence, is_answer, facts)
        if not hide:
            member, score = (evidence.features[f"library_{name}"][is_answer] for name in ("member", "score"))
            examples = examples.select((member > 0) & ~(score > _SAME_MEASUREMENT))
        yield examples


def _mark_answers(pools: Pools, queries: Sequence[Query]) -> np.ndarray:
    """The candidate with the label's InChIKey block, or else the first tautomer of the label."""
    molecules, rows = pools.pair_molecules, pools.candidate_rows
    keys, hashes = np.array([q.inchikey14 for q in queries], object), np.array([q.tautomer_hash for q in queries])
    claims = 2.0 * (pools.structures["inchikey14"].to_numpy()[rows] == keys[molecules])
    claims += numbers(pools.structures["tautomer_hash"])[rows] == hashes[molecules]
    best = np.flatnonzero((claims > 0) & (claims == segment_max(claims, pools.candidate_offsets)[molecules]))
    return np.isin(np.arange(pools.pair_count), best[np.unique(molecules[best], return_index=True)[1]])
