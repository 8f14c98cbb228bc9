"""The second stage: each chunk gains its chemistry, and each row that cannot be stored its reason."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from atlas.build.job import CRASHED, SPECTRA, Job, Task
from atlas.build.splitting import chunk_numbers, windows_file
from atlas.chem.adducts import PRECURSOR_TOLERANCE_DA, fitting_adduct
from atlas.workers import Workers


@dataclass(frozen=True)
class _Filters:
    """A recipe's limits, as a screen for `standardise`."""

    min_mass: float | None
    max_mass: float | None
    elements: list[str] | None
    lows: list[float]  # ascending
    reaches: list[float]  # the highest upper end of the windows so far

    def __call__(self, formula: str, search_mass: float) -> str | None:
        if not (self.min_mass or -np.inf) <= search_mass <= (self.max_mass or np.inf):
            return "outside the recipe's mass range"
        if self.elements and set(re.findall("[A-Z][a-z]?", formula)).difference(self.elements, "CH"):
            return "outside the recipe's elements"
        if self.lows and not (
            (place := bisect_right(self.lows, search_mass)) and search_mass <= self.reaches[place - 1]
        ):
            return "outside the mass windows of the queries"
        return None


def standardising_tasks(job: Job) -> list[Task]:
    return [
        Task(job.standardised(stream, number), partial(_standardise_chunk, job, stream, number))
        for stream in job.streams
        for number in chunk_numbers(job, stream)
    ]


def _standardise_chunk(job: Job, stream: str, number: int, workers: Workers) -> None:
    chunk = pq.ParquetFile(job.chunk(stream, number)).read().combine_chunks()
    texts = pc.if_else(chunk["problem"].is_null(), chunk["smiles"], None).fill_null("").combine_chunks()
    distinct = texts.dictionary_encode()
    filters = None if stream == SPECTRA else _filters(job)
    batches = list(workers.map_molecules(_describe, distinct.dictionary.to_pylist(), filters, batch_rows=1024))
    survivors = pa.array([position for positions, _ in batches for position in positions], pa.int32())
    rows = pc.index_in(distinct.indices, survivors)
    described = pa.concat_tables(table for _, table in batches).take(rows)

    columns = {name: chunk[name] for name in chunk.column_names} | {"source_smiles": chunk["smiles"]}
    columns |= {name: described[name] for name in described.column_names}
    columns["problem"] = pc.coalesce(chunk["problem"], described["problem"], pc.if_else(rows.is_null(), CRASHED, None))
    if stream == SPECTRA:
        columns |= _checked_ions(columns)
    with job.writing(job.standardised(stream, number)) as temporary:
        pq.write_table(pa.table(columns), temporary, compression="zstd")


def _describe(smiles: Sequence[str], filters: _Filters | None) -> pa.Table:
    from atlas.store.rows import describe_labels, describe_structures  # RDKit is for the workers

    return describe_structures(smiles, filters) if filters else describe_labels(smiles)


def _filters(job: Job) -> _Filters:
    lows = highs = np.empty(0)
    if job.tier.near:
        windows = pq.ParquetFile(windows_file(job)).read().sort_by("low")
        lows, highs = windows["low"].to_numpy(), np.maximum.accumulate(windows["high"].to_numpy())
    return _Filters(job.tier.min_mass, job.tier.max_mass, job.tier.elements, lows.tolist(), highs.tolist())


def _checked_ions(columns: dict[str, pa.ChunkedArray]) -> dict[str, pa.Array]:
    """Each spectrum's calculated precursor. One that states no adduct gets the common one that fits."""
    ions = []
    names = ("problem", "search_mass", "adduct", "polarity", "precursor_mz")
    for problem, mass, stated, polarity, precursor in zip(*(columns[name].to_pylist() for name in names), strict=True):
        if problem:
            ions.append({"problem": problem})
            continue
        rounding = 0.5 if precursor == round(precursor) else 0.1 if precursor == round(precursor, 1) else 0
        if adduct := fitting_adduct(stated, polarity, mass, precursor, PRECURSOR_TOLERANCE_DA + rounding):
            ions.append({"adduct": adduct.name, "polarity": adduct.polarity, "precursor_mz": adduct.mz(mass)})
        else:
            ions.append({"problem": "the precursor contradicts the structure and adduct"})
    return {
        name: pa.array([ion.get(name) for ion in ions], columns[name].type) for name in names if name != "search_mass"
    }
