"""The first stage: the input files, read once, as chunks of one schema."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from atlas.build.job import PREDICTIONS, SOURCE_MARK, SPECTRA, STRUCTURES, Job, UnusableInput
from atlas.build.progress import Progress
from atlas.build.recipe import TierRecipe
from atlas.chem.adducts import parse_adduct
from atlas.errors import AtlasError
from atlas.formats.columns import note_problem, null_where
from atlas.formats.predictions import iter_predictions
from atlas.formats.spectra import iter_spectra, read_spectra
from atlas.formats.structures import iter_structures
from atlas.spectra.peaks import Peaks
from atlas.spectra.schema import doubtfully_positive, with_column

_FIRST_CHUNK_ROWS, _LARGEST_CHUNK_ROWS = 2_000, 50_000


def split_inputs(job: Job, progress: Progress) -> None:
    try:
        for stream in job.streams:
            if not job.chunk_count(stream).exists():
                _write_chunks(job, stream, progress)
        if isinstance(job.recipe, TierRecipe) and job.recipe.near and not windows_file(job).exists():
            _write_windows(job)
    except AtlasError as error:
        raise UnusableInput(str(error)) from error


def chunk_numbers(job: Job, stream: str) -> range:
    return range(int(job.chunk_count(stream).read_text()))


def windows_file(job: Job) -> Path:
    return job.work / "near.parquet"


def structure_batches(tier: TierRecipe) -> Iterator[tuple[Path, pa.RecordBatch]]:
    for path in tier.structures:
        choices = tier.model_dump(include={"smiles_column", "id_column", "name_column", "keep"})
        for batch in iter_structures(path, other_inputs=tier.structures, **choices):
            own = batch.schema.get_field_index("problem") + 1
            names = batch.schema.names
            yield path, batch.rename_columns([*names[:own], *(SOURCE_MARK + name for name in names[own:])])
    for path in () if tier.structures else (path for paths in tier.predictions.values() for path in paths):
        for batch in iter_predictions(path):
            rows = batch.select(["row", "identifier", "smiles", "problem"])
            yield path, rows.append_column("name", pa.nulls(len(batch), pa.string()))


def _write_chunks(job: Job, stream: str, progress: Progress) -> None:
    """Chunks grow, so that a small input still spreads over the cores and a huge one makes few files."""
    progress.stage(job.recipe.name, f"reading {stream.replace('_', ' of ')}", None)
    number = position = 0
    pending: list[pa.Table] = []

    def flush(*, everything: bool) -> None:
        nonlocal number, pending
        table = pa.concat_tables(pending, promote_options="default")
        while len(table) >= (size := min(_FIRST_CHUNK_ROWS + 100 * number, _LARGEST_CHUNK_ROWS)) or (
            everything and len(table)
        ):
            if not (job.chunk(stream, number).exists() or job.standardised(stream, number).exists()):
                with job.writing(job.chunk(stream, number)) as temporary:
                    pq.write_table(table.slice(0, size), temporary, compression="zstd")
            table, number = table.slice(size), number + 1
        pending = [table]

    for path, batch in _batches(job, stream):
        table = pa.table(batch).append_column("file", pa.repeat(path.name, len(batch)))
        pending.append(table.append_column("position", pa.array(position + np.arange(len(batch)))))
        position += len(batch)
        flush(everything=False)
        progress.advance(len(batch))
    if not position:
        raise AtlasError(f"{', '.join(map(str, job.recipe.inputs[stream]))} holds no records.")
    flush(everything=True)
    job.write_text(job.chunk_count(stream), str(number))


def _batches(job: Job, stream: str) -> Iterator[tuple[Path, pa.RecordBatch]]:
    if stream == STRUCTURES:
        return structure_batches(job.tier)
    paths = job.recipe.inputs[stream]
    if stream == SPECTRA:
        return ((path, _measured(batch)) for path in paths for batch in iter_spectra(path))
    assert stream.startswith(PREDICTIONS)
    return ((path, _predicted(batch, job.before.ion_types)) for path in paths for batch in iter_predictions(path))


def _measured(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Cleaning comes first because it makes everything after it several times smaller."""
    from atlas.spectra.cleaning import clean_peaks
    from atlas.spectra.resolution import is_low_resolution

    adducts = batch["adduct"].fill_null("[M+H]+").dictionary_encode()
    charges = np.array([abs(parse_adduct(name).charge) for name in adducts.dictionary.to_pylist()])
    ceilings = batch["precursor_mz"].fill_null(0).to_numpy() * charges[adducts.indices.to_numpy()]
    peaks = clean_peaks(Peaks.from_arrow(batch["mzs"], batch["intensities"]), ceilings)
    mz, intensity = peaks.to_arrow()
    return pa.record_batch(
        {
            **{name: batch[name] for name in ("row", "smiles", "name", "adduct", "polarity", "precursor_mz")},
            "identifier": batch["spectrum_id"],
            "problem": note_problem(batch["problem"], np.diff(peaks.offsets) == 0, "no peak below the precursor"),
            "low_resolution": is_low_resolution(peaks),
            "mz": mz,
            "intensity": intensity,
        }
    )


def _predicted(batch: pa.RecordBatch, ion_types: list[str]) -> pa.RecordBatch:
    from atlas.spectra.cleaning import clean_peaks

    peaks = Peaks.from_arrow(batch["mzs"], batch["intensities"])
    mz, intensity = clean_peaks(peaks, isotope_tolerance_da=0, min_intensity=0).to_arrow()
    foreign = ~pc.is_in(batch["adduct"], pa.array(ion_types)).to_numpy(zero_copy_only=False)
    return pa.record_batch(
        {
            **{name: batch[name] for name in ("row", "identifier", "smiles", "adduct")},
            "problem": note_problem(batch["problem"], foreign, "the adduct is not one of the atlas's ion types"),
            "mz": mz,
            "intensity": intensity,
        }
    )


def _write_windows(job: Job) -> None:
    from atlas.spectra.windows import find_windows

    found = []
    for spectra in map(read_spectra, job.tier.near):
        spectra = with_column(spectra, "polarity", null_where(spectra["polarity"], doubtfully_positive(spectra)))
        found.append(find_windows(spectra, job.tier.near_ppm))
    lows, highs = np.concatenate([(windows.lows, windows.highs) for windows in found], axis=1)
    if not len(lows):
        raise AtlasError(f"{job.tier.near[0]} has no usable spectrum to take a mass window from.")
    with job.writing(windows_file(job)) as temporary:
        pq.write_table(pa.table({"low": lows, "high": highs}), temporary)
