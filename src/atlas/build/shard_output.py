"""What the shard tasks of tiers and of libraries have in common."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from atlas.build.job import SPECTRA, STRUCTURES, Finished, Job
from atlas.build.sorting import Piece, sort_column
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.store import layout, schemas
from atlas.store.files import record_of
from atlas.store.manifest import Accounting, Shard
from atlas.store.shards import SHARD_GROUP_ROWS, quantise, write_parquet


def rejections(stream: str, rows: pa.Table, reasons: pa.ChunkedArray | str) -> pa.Table:
    kind = {STRUCTURES: "structure", SPECTRA: "spectrum"}.get(stream, "prediction")
    reason = pa.repeat(reasons, len(rows)) if isinstance(reasons, str) else reasons
    columns = [pa.repeat(kind, len(rows)), *rows.select(["file", "row", "identifier", "source_smiles"]).columns, reason]
    return pa.table(columns, schema=schemas.REJECTED)


def merged_peaks(rows: pa.Table, groups: np.ndarray, group_count: int, top: int) -> tuple[pa.ListArray, pa.ListArray]:
    """For each group, the stored form of its rows' spectra: empty if it has none."""
    from atlas.spectra.merging import merge_spectra, square_roots  # numba is slow to import

    peaks = Peaks.from_arrow(rows["mz"], rows["intensity"]).take(np.argsort(groups, kind="stable"))
    offsets = offsets_from_counts(np.bincount(groups, minlength=group_count))
    return quantise(square_roots(merge_spectra(peaks, offsets, top=top))).to_arrow()


def finish_shard(
    job: Job, piece: Piece, table: pa.Table, by_products: dict[str, pa.Table], accounting: dict[str, Accounting]
) -> None:
    """A shard that is already there is sound, because a repair removes damaged files first."""
    finished, column = Finished(accounting=accounting), sort_column(job.streams[0])
    if len(table):
        name = layout.shard_file(job.folder, piece.number)
        if not (job.root / name).exists():
            with job.writing(job.root / name) as temporary:
                write_parquet(temporary, table.schema, [table], sorted_by=column, group_rows=SHARD_GROUP_ROWS)
        low, high = table[column][0].as_py(), table[column][-1].as_py()
        finished.shard = Shard(path=name, rows=len(table), first_id=piece.first_id, low=low, high=high)
        finished.record = record_of(job.root / name)
    for kind, rows in by_products.items():
        with job.writing(job.by_product(kind, piece.number)) as temporary:
            pq.write_table(rows, temporary, compression="zstd")
    job.write_text(job.finished(piece.number), finished.model_dump_json())
