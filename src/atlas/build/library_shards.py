"""The fourth stage of a library: one merged spectrum for each compound and adduct of a piece."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.build.compounds import earlier_structures, find_compounds
from atlas.build.job import SPECTRA, Job
from atlas.build.shard_output import finish_shard, merged_peaks, rejections
from atlas.build.sorting import Piece, read_piece
from atlas.store import schemas
from atlas.store.manifest import Accounting
from atlas.workers import Workers

_TOP_PEAKS = 100
_OUTDONE = "low resolution, where the same ion has spectra at high resolution"


def write_library_shard(job: Job, piece: Piece, workers: Workers) -> None:
    rows = read_piece(job, SPECTRA, piece)
    earlier = earlier_structures(job, rows)
    _, compounds = find_compounds([earlier, rows], workers)
    # A tautomer of a stored structure takes that structure's key, by which ranking finds its spectra.
    keys = pa.chunked_array([*earlier["inchikey14"].chunks, *rows["inchikey14"].chunks]).take(compounds)
    rows = rows.drop_columns("inchikey14").append_column("inchikey14", keys)
    ions = pc.binary_join_element_wise(keys, rows["adduct"], " ").combine_chunks().dictionary_encode()
    groups = ions.indices.to_numpy().astype(np.int64)  # numbered in order of precursor, as the rows are

    coarse = rows["low_resolution"].to_numpy()
    outdone = coarse & (np.bincount(groups, ~coarse) > 0)[groups]
    used, counts = rows.filter(~outdone), np.bincount(groups[~outdone])
    firsts = rows.take(np.unique(groups, return_index=True)[1])
    names = pa.table({"group": groups, "name": rows["name"]}).group_by("group", use_threads=False)
    mz, intensity = merged_peaks(used, groups[~outdone], len(firsts), _TOP_PEAKS)
    columns = {name: firsts[name] for name in firsts.column_names} | {
        "library_id": piece.first_id + np.arange(len(firsts)),
        "library": pa.repeat(job.recipe.name, len(firsts)),
        "name": names.aggregate([("name", "first")]).sort_by("group")["name_first"],
        "spectrum_count": counts.astype(np.int32),
        "mz": mz,
        "intensity": intensity,
    }
    finish_shard(
        job,
        piece,
        pa.table(columns, schema=schemas.LIBRARY),
        {"rejected": rejections(SPECTRA, rows.filter(outdone), _OUTDONE)},
        {SPECTRA: Accounting(kept=len(firsts), merged=len(used) - len(firsts), rejected=int(outdone.sum()))},
    )
