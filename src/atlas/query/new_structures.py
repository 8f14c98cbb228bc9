"""SMILES that an atlas does not hold as written. Importing this loads RDKit."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.models.columns import predict_columns, seen_column
from atlas.query.candidates import first_ids
from atlas.store.reader import Store
from atlas.store.rows import describe_structures
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns
from atlas.structures.identity import match_tautomers
from atlas.workers import Workers


class Identified(NamedTuple):
    """For each SMILES, a stored structure, or else a row of `new`, or else a reason."""

    ids: np.ndarray
    new_rows: np.ndarray
    new: pa.Table
    reasons: dict[str, str]


def identify(store: Store, smiles: Sequence[str]) -> Identified:
    """Standardise as a build does, and merge as it does, with the atlas's structures and with one another."""
    described = describe_structures(smiles)
    reasons = {text: problem for text, problem in zip(smiles, described["problem"].to_pylist(), strict=True) if problem}
    keys = described["inchikey14"].combine_chunks().dictionary_encode()
    codes = keys.indices.fill_null(-1).to_numpy()
    seen_codes, firsts = np.unique(codes, return_index=True)
    distinct = described.take(firsts[seen_codes >= 0])
    ids = first_ids(store, keys.dictionary.to_pylist())
    drawings = _merge_tautomers(store, distinct, ids)

    new = np.unique(drawings[ids < 0])
    new_rows = np.where(ids < 0, np.searchsorted(new, drawings), -1)
    return Identified(np.append(ids, -1)[codes], np.append(new_rows, -1)[codes], distinct.take(new), reasons)


def predict_rows(store: Store, new: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Rows as the atlas would store them, with no id, tier or source."""
    schema = pa.schema([store.structures.schema.field(name) for name in dict.fromkeys(columns)])
    known = dict(zip(new.column_names, new.columns, strict=True))
    known["seen"] = seen_column(new["inchikey14"], store.model_folder)
    if any(spectrum_columns(OWN_PREDICTOR, ion_type)[0] in columns for ion_type in store.manifest.ion_types):
        spectra = _predict(store, new["smiles"].to_pylist())
        known |= dict(zip(spectra.column_names, spectra.columns, strict=True))
    return pa.table([known.get(field.name, pa.nulls(len(new), field.type)) for field in schema], schema=schema)


def _predict(store: Store, smiles: list[str]) -> pa.Table:
    """In another process, which keeps torch apart from FAISS. A molecule that crashes it has no spectra."""
    batches = list(Workers().map_molecules(predict_columns, smiles, store.model_folder, store.manifest))
    positions = pa.array([position for batch, _ in batches for position in batch], pa.int64())
    return pa.concat_tables(table for _, table in batches).take(pc.index_in(np.arange(len(smiles)), positions))


def _merge_tautomers(store: Store, distinct: pa.Table, ids: np.ndarray) -> np.ndarray:
    """Fill in the ids of stored tautomers. Give for the others the row of the drawing that stands for each."""
    unknown = np.flatnonzero(ids < 0)
    lacking = distinct.take(unknown)
    masses = lacking["search_mass"].to_numpy()
    stored = store.structures.read_windows(masses - 1e-6, masses + 1e-6, ["tautomer_hash", "smiles", "structure_id"])
    stored = stored.filter(pc.is_in(stored["tautomer_hash"], lacking["tautomer_hash"].combine_chunks()))
    # A member is its SMILES, its stored id or -1, and its row of `distinct` or -1.
    families = defaultdict(list)
    for row in stored.to_pylist():
        families[row["tautomer_hash"]].append((row["smiles"], row["structure_id"], -1))
    for row, text, family in zip(
        unknown, lacking["smiles"].to_pylist(), lacking["tautomer_hash"].to_pylist(), strict=True
    ):
        families[family].append((text, -1, int(row)))

    drawings = np.arange(len(distinct))
    for members in (members for members in families.values() if len(members) > 1):
        best = match_tautomers([text for text, _, _ in members])
        stored_ids = {drawing: found for drawing, (_, found, _) in zip(best, members, strict=True) if found >= 0}
        for drawing, (_, _, row) in zip(best, members, strict=True):
            if row >= 0:
                ids[row], drawings[row] = stored_ids.get(drawing, -1), members[drawing][2]
    return drawings
