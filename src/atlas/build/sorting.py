"""The third stage: sorting out of core, and cutting the sorted rows into shards of equal cost."""

import glob
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from atlas.build.job import SPECTRA, STRUCTURES, Job, UnusableInput
from atlas.build.splitting import chunk_numbers
from atlas.store.files import duckdb_faults

if TYPE_CHECKING:
    import duckdb

# Prediction costs about as much as this many atoms, plus the molecule's own.
_OVERHEAD_ATOMS = 30
_SHARDS = 16  # enough to share out among a laptop's cores, few enough to search quickly
_FEWEST_ROWS, _MOST_ROWS = 1024, 65_536
_MOST_INPUT_ROWS = 500_000  # with their duplicates
_MOST_SPECTRA = 100_000  # measured or predicted by other tools, that one task merges in memory


class Piece(NamedTuple):
    """The rows with `low <= value < high` in the sort column. A formula is never cut, so duplicates stay together."""

    number: int
    low: float
    high: float
    first_id: int


@contextmanager
def database(job: Job) -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "temp_directory": str(job.work / "spill"),
        "memory_limit": f"{job.run.sort_memory_gb}GiB",
        "threads": max(int(2 * job.run.sort_memory_gb), 1),  # each needs its own buffers
        "autoinstall_known_extensions": False,
    }
    with duckdb_faults(), duckdb.connect(config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection


def literal_paths(paths: list[Path]) -> list[str]:
    """DuckDB reads a path as a pattern."""
    return [glob.escape(str(path)) for path in paths]


def sort_column(stream: str) -> str:
    return "precursor_mz" if stream == SPECTRA else "search_mass"


def sort_streams(job: Job) -> None:
    for stream in job.streams:
        if job.sorted(stream).exists():
            continue
        for number in chunk_numbers(job, stream):
            job.chunk(stream, number).unlink(missing_ok=True)
        chunks = literal_paths([job.standardised(stream, number) for number in chunk_numbers(job, stream)])
        with database(job) as connection, job.writing(job.sorted(stream)) as temporary:
            rows = connection.read_parquet(chunks, union_by_name=True, hive_partitioning=False)
            usable = rows.filter("problem IS NULL")
            if not usable.limit(1).select("position").fetchall():
                reasons = rows.aggregate("any_value(file), problem, count(*) AS n", "problem").order("n DESC, problem")
                commonest = reasons.limit(3).fetchall()
                listed = "; ".join(f"{reason} ({count:,})" for _, reason, count in commonest)
                raise UnusableInput(f"No row of {commonest[0][0]} can be stored: {listed}.")
            usable.order(f"{sort_column(stream)}, position").write_parquet(
                str(temporary), compression="zstd", row_group_size=8192
            )


def cut_pieces(job: Job) -> list[Piece]:
    path = job.work / "pieces.json"
    if not path.exists():
        job.write_text(path, json.dumps(_cut(job)))
    return [Piece(*fields) for fields in json.loads(path.read_text())]


def read_piece(job: Job, stream: str, piece: Piece) -> pa.Table:
    column = sort_column(stream)
    with pq.ParquetFile(job.sorted(stream)) as file:
        leaf = [leaf.path for leaf in file.schema].index(column)
        bounds = [file.metadata.row_group(group).column(leaf).statistics for group in range(file.num_row_groups)]
        groups = [group for group, bound in enumerate(bounds) if bound.max >= piece.low and bound.min < piece.high]
        table = file.read_row_groups(groups, use_threads=False)
    start, stop = np.searchsorted(table[column].to_numpy(), (piece.low, piece.high))
    nullable = pa.schema(field.with_nullable(True) for field in table.schema)  # DuckDB marks full columns as required
    return table.slice(start, stop - start).cast(nullable).combine_chunks()


def _cut(job: Job) -> list[Piece]:
    stored = job.streams[0]
    values, loads, rows = [], [], []
    with database(job) as connection:
        for stream in job.streams:
            found = connection.execute(
                f"""SELECT value, sum(n)::BIGINT AS n, count(*) AS distinct_n, sum(atoms)::BIGINT AS atoms
                FROM (SELECT {sort_column(stream)} AS value, count(*) AS n, max(heavy_atoms) AS atoms
                      FROM read_parquet(?, hive_partitioning = false) GROUP BY value, inchikey14)
                GROUP BY value ORDER BY value""",
                literal_paths([job.sorted(stream)]),
            ).fetchnumpy()
            values.append(found["value"])
            rows.append(found["n"] * (stream == stored))
            if stream == STRUCTURES:
                count = found["distinct_n"].sum()
                shard_rows = job.tier.shard_rows or np.clip(count / _SHARDS, _FEWEST_ROWS, _MOST_ROWS)
                costs = found["atoms"] + _OVERHEAD_ATOMS * found["distinct_n"]
                loads.append(
                    np.maximum(costs / costs.sum() * np.ceil(count / shard_rows), found["n"] / _MOST_INPUT_ROWS)
                )
            else:
                loads.append(found["n"] / _MOST_SPECTRA)

    distinct, places = np.unique(np.concatenate(values), return_inverse=True)
    load, row_counts = (np.bincount(places, np.concatenate(weights)) for weights in (loads, rows))
    shares = (np.cumsum(load) - load) / load.sum() * max(round(load.sum()), 1)
    starts = np.flatnonzero(np.diff(shares.astype(np.int64), prepend=-1))
    edges = [-np.inf, *distinct[starts[1:]].tolist(), np.inf]
    earlier = job.before.libraries if stored == SPECTRA else job.before.tiers
    base = max((shard.first_id + shard.rows for part in earlier for shard in part.shards), default=0)
    first_ids = base + (np.cumsum(row_counts) - row_counts)[starts]
    return [Piece(number, edges[number], edges[number + 1], int(first)) for number, first in enumerate(first_ids)]
