"""Taking one tier or library through the stages, and gathering what its tasks leave."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from atlas.build.executors import run_tasks
from atlas.build.indexing import indexable_spectra
from atlas.build.job import PREDICTIONS, Finished, Job, Task
from atlas.build.library_shards import write_library_shard
from atlas.build.progress import Progress
from atlas.build.recipe import TierRecipe
from atlas.build.shard_output import rejections
from atlas.build.sorting import Piece, cut_pieces, database, literal_paths, sort_streams
from atlas.build.splitting import chunk_numbers
from atlas.build.standardising import standardising_tasks
from atlas.build.structure_shards import predictors_of, source_fields, write_structure_shard
from atlas.store import layout, schemas
from atlas.store.files import record_of
from atlas.store.manifest import Accounting, FileRecord, Library, Tier
from atlas.store.reader import size_fault
from atlas.store.shards import write_parquet

_LOOKUP_GROUP_ROWS = 16_384
_RECORDED_VERSIONS = ("spectral-atlas", "rdkit", "numpy", "numba", "pyarrow", "duckdb", "torch", "faiss-cpu")


def make_part(job: Job, origin: dict[str, Any], progress: Progress) -> tuple[Tier | Library, dict[str, FileRecord]]:
    """Write whichever of the part's tables are missing. Its inputs have been split; its indexes come later."""
    run = partial(run_tasks, run=job.run, scratch=job.work, progress=progress)
    name, is_tier = job.recipe.name, isinstance(job.recipe, TierRecipe)
    run(standardising_tasks(job), part=name, stage="standardising")
    progress.stage(name, "sorting", None)
    sort_streams(job)
    pieces = cut_pieces(job)

    (job.root / job.folder).mkdir(parents=True, exist_ok=True)
    for piece in pieces:
        _forget_if_lost(job, piece)
    write_shard = write_structure_shard if is_tier else write_library_shard
    predicts = is_tier and job.tier.predict
    # The heaviest molecules go first, since their cost is the hardest to foresee.
    tasks = [Task(job.finished(piece.number), partial(write_shard, job, piece)) for piece in reversed(pieces)]
    run(tasks, part=name, stage="predicting" if predicts else "merging", use_gpus=predicts)

    progress.stage(name, "gathering", None)
    results = [Finished.model_validate_json(job.finished(piece.number).read_bytes()) for piece in pieces]
    files = {result.shard.path: result.record for result in results if result.shard and result.record}
    for table in _write_tables(job, pieces):
        files[table] = record_of(job.root / table)

    accounting = {stream: _account(job, stream, results) for stream in job.streams}
    fields: dict[str, Any] = origin | {
        "name": name,
        "versions": library_versions(),
        "accounting": accounting.pop(job.streams[0]),
        "shards": [result.shard for result in results if result.shard],
    }
    part = _tier(job, fields, accounting) if is_tier else Library(**fields)
    for shard in part.shards if job.recipe.indexes else ():
        shard.indexes = {
            key: layout.index_file(shard.path, key) for key in indexable_spectra(part, job.before.ion_types)
        }
    return part, files


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _RECORDED_VERSIONS:
        with suppress(PackageNotFoundError):  # conda names some of them otherwise
            versions[name] = version(name)
    return versions


def _tier(job: Job, fields: dict[str, Any], predictions: dict[str, Accounting]) -> Tier:
    columns = source_fields(job).values()
    return Tier(
        **fields,
        weight=job.tier.weight,
        predictors=predictors_of(job),
        count_columns=[field.name for field in columns if field.type == pa.int64()],
        kept_columns=[field.name for field in columns if field.type != pa.int64()],
        predictions={stream.removeprefix(PREDICTIONS): counts for stream, counts in predictions.items()},
    )


def _forget_if_lost(job: Job, piece: Piece) -> None:
    """Redo a finished shard that has since been removed or cut short."""
    if (path := job.finished(piece.number)).exists():
        result = Finished.model_validate_json(path.read_bytes())
        if result.shard and result.record and size_fault(job.root / result.shard.path, result.record.size):
            (job.root / result.shard.path).unlink(missing_ok=True)
            path.unlink()


def _account(job: Job, stream: str, results: list[Finished]) -> Accounting:
    """Each figure is counted where it arises, so that their sum is a real check."""
    counts = Accounting()
    for number in chunk_numbers(job, stream):
        problems = pq.ParquetFile(job.standardised(stream, number)).read(["problem"])[0]
        counts.rows_in += len(problems)
        counts.rejected += len(problems) - problems.null_count
    for result in results:
        counts.kept += result.accounting[stream].kept
        counts.merged += result.accounting[stream].merged
        counts.rejected += result.accounting[stream].rejected
    assert counts.rows_in == counts.kept + counts.merged + counts.rejected, counts
    return counts


def _write_tables(job: Job, pieces: list[Piece]) -> list[str]:
    """The tables beside the shards."""

    def gathered(kind: str) -> Iterator[pa.Table]:
        return (pq.ParquetFile(job.by_product(kind, piece.number)).read() for piece in pieces)

    def rejected() -> Iterator[pa.Table]:
        columns = ["file", "row", "identifier", "source_smiles", "problem"]
        for stream in job.streams:
            for number in chunk_numbers(job, stream):
                rows = pq.ParquetFile(job.standardised(stream, number)).read(columns)
                rows = rows.filter(pc.is_valid(rows["problem"]))
                yield rejections(stream, rows, rows["problem"])
        yield from gathered("rejected")

    def lookup() -> Iterator[pa.Table]:
        paths = literal_paths([job.by_product("lookup", piece.number) for piece in pieces])
        with database(job) as connection:
            ordered = connection.read_parquet(paths, hive_partitioning=False).order("key, structure_id")
            yield from map(pa.table, pa.RecordBatchReader.from_stream(ordered))

    tables: dict[str, tuple[pa.Schema, Iterator[pa.Table], dict[str, Any]]] = {
        layout.rejected_file(job.folder): (schemas.REJECTED, rejected(), {})
    }
    if isinstance(job.recipe, TierRecipe):
        shared = pa.schema([*schemas.DESCRIPTION, *source_fields(job).values()])
        sorting = {"sorted_by": "key", "group_rows": _LOOKUP_GROUP_ROWS}
        tables[layout.shared_file(job.folder)] = shared, gathered("shared"), {}
        tables[layout.lookup_file(job.folder)] = schemas.LOOKUP, lookup(), sorting
    for name, (schema, rows, options) in tables.items():
        if not (job.root / name).exists():
            with job.writing(job.root / name) as temporary:
                write_parquet(temporary, schema, rows, **options)
    return list(tables)
