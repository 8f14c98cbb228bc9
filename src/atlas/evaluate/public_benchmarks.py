"""The candidate-ranking tasks of MassSpecGym and MSnLib, from their own files."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.errors import AtlasError
from atlas.evaluate.outcomes import Outcomes
from atlas.evaluate.rankings import judge
from atlas.evaluate.summary import count_seen, write_notes
from atlas.evaluate.voting import vote
from atlas.formats.candidate_maps import iter_candidate_map
from atlas.formats.output import atomic_output
from atlas.formats.spectra import iter_spectra
from atlas.formats.tables import write_batches
from atlas.query.atlas import Atlas
from atlas.spectra.schema import SPECTRA
from atlas.structures.standardise import RejectedStructure, standardise

RESULT = "result.json"
BATCH_PAIRS = 500_000  # of a spectrum and a candidate. MSnLib has more than memory holds at once.

_STRUCTURES = "candidates.parquet"
_ATLAS = "atlas"

Task = tuple[str, list[int], list[str]]  # an answer, the rows of its spectra, and its candidates


def run_benchmark(
    spectra: Path, candidates: Path, output: Path, *, fold: str = "test", channels: str | None = None, **building: Any
) -> dict[str, Any]:
    """Build an atlas of the fold's candidates, rank each spectrum on its own, and measure as `evaluate_ranking` does.

    `building` holds options of `Recipe.of`. A second run resumes the build.
    """
    if output.exists() and {path.name for path in output.glob("[!.]*")} - {_STRUCTURES, _ATLAS, RESULT}:
        raise AtlasError(f"{output} already holds something else. Choose a new or empty folder.")
    queries = _read_fold(spectra, fold)
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, smiles in enumerate(queries["smiles"].to_pylist()):
        rows_of[smiles or ""].append(row)
    if not any(answer in rows_of for answer, _ in iter_candidate_map(candidates)):
        raise AtlasError(
            f"No SMILES of {spectra}'s {fold} fold is a key of {candidates}. Give the files of one release."
        )
    if (output / _STRUCTURES).exists() and not (output / _ATLAS).exists():
        raise AtlasError(f"{output / _STRUCTURES} exists already. Move it, or choose another folder.")

    (output / _ATLAS).mkdir(parents=True, exist_ok=True)
    lists = (pool for _, _, pool in _tasks(candidates, rows_of) if pool)
    write_batches((pa.record_batch({"smiles": pool}) for pool in lists), output / _STRUCTURES)
    build_atlas(output / _ATLAS, Recipe.of(output / _STRUCTURES, **building), show_progress=True)

    atlas = Atlas.open(output / _ATLAS)
    per_spectrum, per_molecule, seen = [], [], Counter[str]()
    for tasks in _batches(_tasks(candidates, rows_of)):
        judged = judge(*_rank(atlas, queries, tasks, channels))
        per_spectrum.append(judged.outcomes)
        per_molecule.append(vote(judged))
        seen.update({holder: count for holder, count in count_seen(judged).items() if count is not None})
    result = {"unit": "spectrum", **Outcomes.concatenate(per_spectrum).figures()}
    result["seen"] = {holder: seen.get(holder) for holder in ("models", "library")}
    result["voting"] = Outcomes.concatenate(per_molecule).figures()
    rejected = atlas.store.manifest.tiers[0].accounting.rejected
    result["notes"] = write_notes(result, {"Listed candidates that an atlas cannot hold, left out": rejected})
    with atomic_output(output / RESULT) as stream:
        stream.write(json.dumps(result, indent=2).encode())
    return result


def _read_fold(path: Path, fold: str) -> pa.Table:
    batches, found = [], set()
    for batch in iter_spectra(path):
        folds = pc.utf8_lower(batch["fold"])
        found |= set(folds.drop_null().unique().to_pylist())
        batches.append(batch.filter(pc.equal(folds, fold.lower())))
    if fold.lower() not in found:
        raise AtlasError(
            f"{path} has no fold {fold!r}. Its 'fold' column has: {', '.join(sorted(found)) or 'nothing'}."
        )
    table = pa.Table.from_batches(batches, SPECTRA).combine_chunks()
    ids = table["row"].cast(pa.string())  # each spectrum is ranked on its own
    return pa.table({**dict(zip(SPECTRA.names, table.columns, strict=True)), "molecule_id": ids, "spectrum_id": ids})


def _tasks(candidates: Path, rows_of: dict[str, list[int]]) -> Iterator[Task]:
    """An answer that has no list gets an empty one, and so counts as a miss."""
    waiting = dict(rows_of)
    for answer, pool in iter_candidate_map(candidates):
        if answer in waiting:
            yield answer, waiting.pop(answer), pool
    for answer, rows in waiting.items():
        yield answer, rows, []


def _batches(tasks: Iterator[Task]) -> Iterator[list[Task]]:
    batch: list[Task] = []
    pairs = 0
    for answer, rows, pool in tasks:
        if pairs >= BATCH_PAIRS:
            yield batch
            batch, pairs = [], 0
        batch.append((answer, rows, pool))
        pairs += len(rows) * len(pool)
    yield batch


def _rank(atlas: Atlas, queries: pa.Table, tasks: list[Task], channels: str | None) -> tuple[pa.Table, pa.Table]:
    """The ranking, and its answers."""
    spectra = queries.take([row for _, rows, _ in tasks for row in rows])
    task_of = pa.array([place for place, (_, rows, _) in enumerate(tasks) for _ in rows])
    pools = pa.array([pool for _, _, pool in tasks], pa.list_(pa.string())).take(task_of)
    ranked = atlas.rank(spectra, candidates={"molecule_id": spectra["molecule_id"], "smiles": pools}, channels=channels)
    answers = pa.array([_as_stored(answer) for answer, _, _ in tasks]).take(task_of)
    return ranked, pa.table({"molecule_id": spectra["molecule_id"], "smiles": answers})


def _as_stored(smiles: str) -> str:
    """Candidates lose their salts and charges in an atlas, so their answer must too."""
    try:
        return standardise(smiles).smiles
    except RejectedStructure:
        return smiles
