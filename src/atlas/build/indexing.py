"""The fifth stage: a FAISS file for each shard and kind of spectrum."""

from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from atlas.build.job import Task
from atlas.chem.adducts import parse_adduct
from atlas.spectra.peaks import Peaks
from atlas.store import layout, schemas
from atlas.store.files import replacing
from atlas.store.manifest import Library, Tier
from atlas.workers import Workers

# The m/z and intensity columns, and the ion type that gives the precursor; a library has a column for that.
Spectra = tuple[str, str, str | None]


def indexable_spectra(part: Tier | Library, ion_types: list[str]) -> dict[str, Spectra]:
    if isinstance(part, Library):
        return {schemas.MEASURED: ("mz", "intensity", None)}
    return {
        layout.spectra_key(predictor, ion_type): (*schemas.spectrum_columns(predictor, ion_type), ion_type)
        for predictor in part.predictors
        for ion_type in ion_types
    }


def indexing_tasks(root: Path, scratch: Path, part: Tier | Library, ion_types: list[str]) -> list[Task]:
    spectra = indexable_spectra(part, ion_types)
    return [
        Task(root / name, partial(_index, root / shard.path, spectra[key], root / name, scratch))
        for shard in part.shards
        for key, name in shard.indexes.items()
    ]


def _index(shard: Path, spectra: Spectra, output: Path, scratch: Path, workers: Workers) -> None:
    with replacing(output, scratch) as temporary:
        workers.call("faiss", _write_index, shard, spectra, temporary)


def _write_index(shard: Path, spectra: Spectra, path: Path) -> None:
    from atlas.store.indexes import write_index  # FAISS is for the workers

    mz, intensity, ion_type = spectra
    with pq.ParquetFile(shard, page_checksum_verification=True) as file:
        table = file.read([mz, intensity, "search_mass" if ion_type else "precursor_mz"], use_threads=False)
    precursors = parse_adduct(ion_type).mz(table[2].to_numpy()) if ion_type else table[2].to_numpy()
    write_index(Peaks.from_arrow(table[mz], table[intensity]), precursors, path)
