"""One ranking for each molecule, from the rankings of its spectra."""

import numpy as np

from atlas.evaluate.outcomes import Outcomes
from atlas.evaluate.rankings import JudgedRanking
from atlas.spectra.peaks import offsets_from_counts, owners


def vote(ranking: JudgedRanking) -> Outcomes:
    """Each spectrum votes for its first candidate, and a tie for first shares the vote.

    Summed reciprocal ranks order the candidates that have equal votes.
    """
    queries = owners(ranking.offsets)
    encoded = ranking.candidates["smiles"].combine_chunks().dictionary_encode()
    structures, kinds = encoded.indices.to_numpy().astype(np.int64), max(len(encoded.dictionary), 1)
    # A structure that a spectrum lists twice counts at its better place.
    rows = np.sort(np.unique(queries * kinds + structures, return_index=True)[1])
    queries, structures, scores = queries[rows], structures[rows], ranking.scores[rows]

    opens_tie = np.ones(len(rows), bool)
    opens_tie[1:] = (queries[1:] != queries[:-1]) | (scores[1:] != scores[:-1])
    ties = np.cumsum(opens_tie) - 1
    tied = np.bincount(ties)[ties]
    ahead = np.flatnonzero(opens_tie)[ties] - np.searchsorted(queries, queries)

    pairs, pair_of = np.unique(ranking.molecules[queries] * np.int64(kinds) + structures, return_inverse=True)
    votes = np.bincount(pair_of, (ahead == 0) / tied)
    reciprocal_ranks = np.bincount(pair_of, 1 / (ahead + (tied + 1) / 2))
    # Rounding keeps the order of addition from breaking a tie.
    standing = np.unique(np.round([votes, reciprocal_ranks], 9), axis=1, return_inverse=True)[1].ravel()
    offsets = offsets_from_counts(np.bincount(pairs // kinds, minlength=ranking.molecules.max() + 1))
    return Outcomes.of(standing.astype(float), np.bincount(pair_of, ranking.is_answer[rows]) > 0, offsets)
