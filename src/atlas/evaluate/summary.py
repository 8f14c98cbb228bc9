"""The figures that `atlas evaluate` reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.evaluate.matching import is_readable
from atlas.evaluate.metrics import paired_bootstrap
from atlas.evaluate.outcomes import SMALL_POOL
from atlas.evaluate.rankings import JudgedRanking, judge
from atlas.evaluate.voting import vote
from atlas.formats.columns import as_numbers, as_text, find_column
from atlas.spectra.peaks import owners

NO_VALUE = "(none)"

_MOST_NUMERIC_GROUPS = 12


def evaluate_ranking(
    ranking: Any,
    answers: Any,
    *,
    by: Sequence[str] = (),
    against: Any = None,
    score_column: str | None = None,
    ascending: bool = False,
) -> dict[str, Any]:
    """Measure a table of scores or a submission against the answers. Each may be a file or a frame.

    `score_column` and `ascending` apply to `ranking`; `against` is a second ranking of the same queries.
    """
    judged = judge(ranking, answers, score_column=score_column, ascending=ascending)
    result = {"unit": judged.unit, **judged.outcomes.figures(), "seen": count_seen(judged)}
    if result["molecules"] < result["queries"]:
        result["voting"] = vote(judged).figures()
    if by:
        result["by"] = {
            column: {
                label: judged.outcomes.take(queries).figures() for label, queries in _group(judged, column).items()
            }
            for column in by
        }
    if against is not None:
        result["against"] = _compare(judged, judge(against, answers))
    return result | {"notes": write_notes(result, _faults(judged))}


def _compare(first: JudgedRanking, second: JudgedRanking) -> dict[str, Any]:
    if first.answers["query_id"] != second.answers["query_id"]:
        raise AtlasError(
            f"The rankings cannot be paired: one has {len(first.answers)} queries, per {first.unit}, and the other "
            f"{len(second.answers)}, per {second.unit}. Rank the same queries in both, and list them in the answers."
        )
    ours, theirs = first.outcomes.headline_values(), second.outcomes.headline_values()
    differences = {}
    for name in ours:
        mean, low, high = paired_bootstrap(ours[name], theirs[name], groups=first.molecules)
        differences[name] = {"mean": mean, "interval": (low, high)}
    gains = np.round(ours["mrr"] - theirs["mrr"], 9)
    figures = second.outcomes.figures()
    return figures | {"difference": differences, "wins": int(np.sum(gains > 0)), "losses": int(np.sum(gains < 0))}


def count_seen(judged: JudgedRanking) -> dict[str, int | None]:
    """Of the answers in their pools, those that trained the models and those that the library holds."""
    counts: dict[str, int | None] = {}
    for holder, column in {"models": "seen", "library": "library_member"}.items():
        counts[holder] = None
        if column in judged.candidates.column_names:
            flags = pc.ascii_lower(as_text(judged.candidates[column].take(judged.answer_rows)))
            counts[holder] = sum(flag in ("true", "1", "1.0") for flag in flags.to_pylist())
    return counts


def _group(judged: JudgedRanking, column: str) -> dict[str, np.ndarray]:
    """The queries under each value of a column of the answers or, failing that, of the ranking."""
    if name := find_column(judged.answers.column_names, [column]):
        values = as_text(judged.answers[name])
    elif name := find_column(judged.candidates.column_names, [column]):
        values = _per_query(as_text(judged.candidates[name]), judged)
    else:
        names = dict.fromkeys(judged.answers.column_names + judged.candidates.column_names)
        raise AtlasError(f"Neither table has a column {column!r} to group by. Choose from {', '.join(names)}.")

    numbers = as_numbers(values)
    is_numeric = 0 < np.sum(~np.isnan(numbers)) == len(values) - values.null_count
    labels = np.array(values.fill_null(NO_VALUE).to_pylist(), object)
    if is_numeric and len(values.unique()) > _MOST_NUMERIC_GROUPS:
        quartiles = np.searchsorted(np.nanquantile(numbers, [0.25, 0.5, 0.75]), numbers)
        for quartile in range(4):
            if (members := (quartiles == quartile) & ~np.isnan(numbers)).any():
                labels[members] = f"{numbers[members].min():.6g} to {numbers[members].max():.6g}"
    groups: dict[str, list[int]] = {}
    for query in np.argsort(numbers if is_numeric else labels, kind="stable"):
        groups.setdefault(labels[query], []).append(query)
    return {label: np.array(queries) for label, queries in groups.items()}


def _per_query(values: pa.ChunkedArray, judged: JudgedRanking) -> pa.ChunkedArray:
    """A column that is constant in each pool describes the query; any other is read from the answer's row."""
    starts = judged.offsets[:-1]
    if values == values.take(starts[owners(judged.offsets)]):
        return values.take(pa.array(starts, mask=np.diff(judged.offsets) == 0))
    return values.take(judged.answer_rows)


def _faults(judged: JudgedRanking) -> dict[str, int]:
    """Counts of what is amiss in the two tables."""
    answers = judged.answers.select(["query_id", "smiles"]).to_pydict()
    broken = {smiles for smiles in set(answers["smiles"]) if not smiles or not is_readable(smiles)}
    unreadable = [name for name, smiles in zip(*answers.values(), strict=True) if smiles in broken]
    sizes = np.diff(judged.offsets)
    at_most = int(np.sum(sizes == sizes.max()))
    looks_cut = sizes.max() >= SMALL_POOL and at_most >= max(5, len(sizes) / 4)
    return {
        f"Answers with no readable SMILES, counted as misses ({', '.join(unreadable[:10])})": len(unreadable),
        "Candidates with no score, placed last": int(np.sum(judged.scores == -np.inf)),
        "Ranked queries with no answer, left out": judged.unanswered,
        f"Pools of exactly {sizes.max()}; if they were cut there, chance is overstated": at_most * looks_cut,
    }


def write_notes(result: dict[str, Any], faults: Mapping[str, int]) -> list[str]:
    """What a reader should know before quoting the figures."""
    counts = {
        **faults,
        "Queries that are missing or have no candidate, counted as misses": result["empty_pools"],
        f"Pools of fewer than {SMALL_POOL} candidates, where a guess does well": result["small_pools"],
        "Answers that the models were trained on": result["seen"]["models"],
        "Answers with a spectrum in the library": result["seen"]["library"],
    }
    return [f"{text}: {count}" for text, count in counts.items() if count]
