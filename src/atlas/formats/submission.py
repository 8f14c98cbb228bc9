"""The competition's submission.csv: a row for each molecule, with its guesses joined by semicolons."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats.columns import as_text
from atlas.formats.output import atomic_output
from atlas.formats.sources import PathLike
from atlas.formats.tables import MOLECULE_ID_NAMES, SMILES_NAMES, read_table, require_values

GUESSES = 25
NO_GUESS = "C"  # an empty row voids the whole file, so a molecule with no candidate gets methane


def write_submission(ranked: Any, path: PathLike, molecule_ids: Iterable[str] = (), *, by: str = "rank") -> None:
    """Write the best distinct SMILES of each molecule in `molecule_ids` or in `ranked`, a table or a frame.

    `by` is `rank`, or a column of scores, in which higher is better and null is last.
    """
    ranked = read_table(ranked, {"molecule_id": (), "smiles": (), by: ()}, numeric=[by])
    in_order = dict.fromkeys((*molecule_ids, *ranked["molecule_id"].unique().to_pylist()))
    guesses: dict[str, dict[str, None]] = {molecule_id: {} for molecule_id in in_order}
    best = ranked.select(["molecule_id", by, "smiles"])
    if by == "rank":
        best = best.filter(pc.less_equal(best[by], 4 * GUESSES))
    best = best.sort_by([(by, "ascending" if by == "rank" else "descending")])
    for molecule_id, smiles in zip(best["molecule_id"].to_pylist(), best["smiles"].to_pylist(), strict=True):
        if smiles and len(guesses[molecule_id]) < GUESSES:  # a repeat would waste its rank
            guesses[molecule_id][smiles] = None

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["molecule_id", "smiles"])
    writer.writerows((molecule_id, ";".join(chosen) or NO_GUESS) for molecule_id, chosen in guesses.items())
    with atomic_output(path) as stream:
        stream.write(text.getvalue().encode())


def read_submission(source: Any) -> pa.Table:
    """`molecule_id, rank, smiles`, a row for each guess. A molecule with no guess has one row, with no SMILES."""
    table = read_table(source, {"molecule_id": MOLECULE_ID_NAMES, "smiles": SMILES_NAMES})
    require_values(table, "molecule_id", source)
    guesses = pc.split_pattern(pc.utf8_rtrim(table["smiles"].combine_chunks().fill_null(""), "; "), ";")
    rows = guesses.value_parent_indices().to_numpy()
    ranks = np.arange(len(rows)) - guesses.offsets.to_numpy()[rows] + 1
    return pa.table(
        {"molecule_id": table["molecule_id"].take(rows), "rank": ranks, "smiles": as_text(guesses.flatten())}
    )
