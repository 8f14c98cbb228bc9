"""Any tool's table of scores, lined up with the answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.evaluate.matching import mark_answers
from atlas.evaluate.outcomes import Outcomes
from atlas.formats.submission import read_submission
from atlas.formats.tables import MOLECULE_ID_NAMES, SMILES_NAMES, read_table, require_values
from atlas.formats.tabular import is_path
from atlas.spectra.peaks import offsets_from_counts, owners
from atlas.structures.standardise import RejectedStructure, standardise

_IDS = {"molecule_id": MOLECULE_ID_NAMES, "spectrum_id": ("query_spectrum_id", "spectrum", "scan")}
_SCORE_NAMES = ("total_score", "final_score", "CSI:FingerIDScore", "probability", "similarity")


@dataclass(frozen=True)
class JudgedRanking:
    """Query `i` is row `i` of `answers`, and its pool is `offsets[i]:offsets[i + 1]` of `candidates`."""

    unit: str  # what a query is: "molecule" or "spectrum"
    answers: pa.Table  # `query_id`, `smiles` and the user's other columns
    molecules: np.ndarray  # for each query, the number of its molecule
    candidates: pa.Table  # best first within each pool
    offsets: np.ndarray
    scores: np.ndarray  # higher is better
    is_answer: np.ndarray
    unanswered: int  # ranked queries that the answers do not list

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.scores, self.is_answer, self.offsets, self.molecules)

    @cached_property
    def answer_rows(self) -> pa.Array:
        """For each query, the row of its best correct candidate; null when the pool lacks the answer."""
        rows = np.flatnonzero(self.is_answer)
        queries, first = np.unique(owners(self.offsets)[rows], return_index=True)
        found = np.full(len(self.answers), -1)
        found[queries] = rows[first]
        return pa.array(found, mask=found < 0)


def judge(ranking: Any, answers: Any, *, score_column: str | None = None, ascending: bool = False) -> JudgedRanking:
    """Read both tables, from files or frames, and find each answer in its pool."""
    ranked, scores = _read_ranking(ranking, score_column, ascending)
    truth = read_table(answers, {**_IDS, "smiles": (*SMILES_NAMES, "answer")}, required=["smiles"])
    if not len(truth):
        raise AtlasError(f"{_name(answers)} lists no answers.")
    unit, ids, truth = _choose_queries(ranked, truth, ranking, answers)

    positions = pc.index_in(ids, truth["query_id"]).fill_null(-1).to_numpy()
    if len(ids) and positions.max() < 0:
        raise AtlasError(
            f"{_name(ranking)} and {_name(answers)} share no id: one has {ids[0].as_py()!r}, "
            f"the other {truth['query_id'][0].as_py()!r}. Give both the same ids."
        )
    # A row with no SMILES stands for an empty pool or, if it has a score beside others, for a wrong guess.
    has_smiles = ranked["smiles"].is_valid().to_numpy()
    is_guess = has_smiles | ((scores > -np.inf) & np.isin(positions, positions[has_smiles]))
    rows = np.flatnonzero((positions >= 0) & is_guess)
    rows = rows[np.lexsort((-scores[rows], positions[rows]))]
    offsets = offsets_from_counts(np.bincount(positions[rows], minlength=len(truth)))
    candidates = ranked.drop_columns("smiles").append_column("smiles", ranked["smiles"].fill_null("")).take(rows)
    is_answer = mark_answers(candidates["smiles"].combine_chunks(), offsets, truth["smiles"].to_pylist())
    unanswered = len(ids.filter(positions < 0).unique())
    return JudgedRanking(
        unit, truth, _number_molecules(truth), candidates, offsets, scores[rows], is_answer, unanswered
    )


def label_ranking(ranking: Any, answers: Any) -> pa.Table:
    """The candidates of the queries that have answers, with `is_answer` by the competition's rule."""
    judged = judge(ranking, answers)
    return judged.candidates.append_column("is_answer", pa.array(judged.is_answer))


def _read_ranking(source: Any, score_column: str | None, ascending: bool) -> tuple[pa.Table, np.ndarray]:
    score = score_column or "score"
    columns = {**_IDS, "smiles": (*SMILES_NAMES, "candidate"), "rank": (), score: () if score_column else _SCORE_NAMES}
    table = read_table(source, columns, required=["smiles", score_column or "smiles"], numeric=[score, "rank"])
    unit_id = _id_columns(table, source)[0]
    if not {score, "rank"} & set(table.column_names):
        if len(table[unit_id].unique()) < len(table):
            raise AtlasError(
                f"{_name(source)} repeats a {unit_id}, so it is no submission, and it has no 'score' or 'rank' "
                "column. Name the column of scores with --score."
            )
        table = read_submission(table.select([unit_id, "smiles"]).rename_columns(["molecule_id", "smiles"]))
        table = table.rename_columns({"molecule_id": unit_id})

    if score == "rank" or score not in table.column_names:
        scores = -table["rank"].to_numpy().astype(float)
    else:
        scores = table[score].to_numpy()
        if ascending or (not score_column and _ranks_put_low_scores_first(table, unit_id)):
            scores = -scores
    return table, np.where(np.isnan(scores), -np.inf, scores)


def _ranks_put_low_scores_first(table: pa.Table, unit_id: str) -> bool:
    """Whether the table's own ranks show its score to be a distance."""
    if "rank" not in table.column_names:
        return False
    queries = table[unit_id].combine_chunks().dictionary_encode().indices.to_numpy()
    order = np.lexsort((table["rank"].to_numpy(), queries))
    scores, same_query = table["score"].to_numpy()[order], np.diff(queries[order]) == 0
    return bool((scores[1:] > scores[:-1])[same_query].any() and not (scores[1:] < scores[:-1])[same_query].any())


def _id_columns(table: pa.Table, source: Any) -> list[str]:
    """The id columns that have values, the finer one first."""
    names = [name for name in reversed(_IDS) if name in table.column_names]
    names = [name for name in names if table[name].null_count < len(table)] or names
    if not names:
        raise AtlasError(
            f"{_name(source)} has no 'molecule_id' or 'spectrum_id' column, only {', '.join(table.column_names)}. "
            "Give its column of ids one of these names."
        )
    for name in names:
        require_values(table, name, source)
    return names


def _choose_queries(
    ranked: pa.Table, truth: pa.Table, ranking: Any, answers: Any
) -> tuple[str, pa.ChunkedArray, pa.Table]:
    """The unit, the query of each ranked row, and the answers with a row for each query."""
    ranked_ids, answer_ids = _id_columns(ranked, ranking), _id_columns(truth, answers)
    unit_id = ranked_ids[0]
    shared_id = next((name for name in ranked_ids if name in answer_ids), answer_ids[0])
    truth = _one_row_each(truth, shared_id, answers)
    query_ids = truth[shared_id]
    if shared_id != unit_id and shared_id in ranked_ids:  # ranked per spectrum, answered per molecule
        spectra_of: dict[str, list[str]] = {}
        for pair in ranked.group_by(ranked_ids, use_threads=False).aggregate([]).to_pylist():
            spectra_of.setdefault(pair["molecule_id"], []).append(pair["spectrum_id"] + "\n" + pair["molecule_id"])
        spectra = pa.array([spectra_of.get(molecule, [molecule]) for molecule in query_ids.to_pylist()])
        truth = truth.take(spectra.value_parent_indices()).append_column("query_id", spectra.flatten())
        # Some tools number the spectra of each molecule afresh.
        return "spectrum", pc.binary_join_element_wise(ranked["spectrum_id"], ranked["molecule_id"], "\n"), truth
    return unit_id.removesuffix("_id"), ranked[unit_id], truth.append_column("query_id", query_ids)


def _one_row_each(truth: pa.Table, id_column: str, source: Any) -> pa.Table:
    first_rows: dict[str, int] = {}
    smiles = truth["smiles"].to_pylist()
    for row, name in enumerate(truth[id_column].to_pylist()):
        first = smiles[first_rows.setdefault(name, row)]
        if smiles[row] != first and _compound(smiles[row]) != _compound(first):
            raise AtlasError(f"{_name(source)} gives {name!r} two answers: {first} and {smiles[row]}. Keep one.")
    kept = [name for name in truth.column_names if name != "query_id"]
    # In the order of the ids, so that the order of the file cannot move a bootstrap interval.
    return truth.select(kept).take([first_rows[name] for name in sorted(first_rows)])


def _number_molecules(truth: pa.Table) -> np.ndarray:
    """Queries are of one molecule when the answers group them so or, failing that, give them one structure."""
    if "molecule_id" in truth.column_names and 0 < pc.count_distinct(truth["molecule_id"]).as_py() < len(truth):
        labels = truth["molecule_id"]
    else:
        compounds = {smiles: _compound(smiles) for smiles in truth["smiles"].unique().to_pylist()}
        labels = pa.chunked_array([[compounds[smiles] for smiles in truth["smiles"].to_pylist()]], pa.string())
    return pc.coalesce(labels, truth["query_id"]).combine_chunks().dictionary_encode().indices.to_numpy()


def _compound(smiles: str | None) -> str | None:
    try:
        return standardise(smiles or "").inchikey14
    except RejectedStructure:
        return smiles


def _name(source: Any) -> str:
    return str(source) if is_path(source) else "The table"
