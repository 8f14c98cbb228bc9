"""Finding structures by mass, formula, name of record, or likeness."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from atlas.chem.elements import ELECTRON_MASS, PROTON_MASS
from atlas.errors import AtlasError
from atlas.query.candidates import first_ids
from atlas.query.formulas import read_formula
from atlas.query.hits import keep_best
from atlas.store.reader import ShardedTable, Store
from atlas.structures.fingerprint_bits import fingerprint_words, tanimoto

_INCHIKEY = re.compile(r"(?:InChIKey=)?([A-Z]{14})(?:-[A-Z]{10}(?:-[A-Z])?)?", re.IGNORECASE)
_CHARGES = np.arange(-4, 9)


def by_masses(
    store: Store, masses: np.ndarray, ppm: float, columns: Sequence[str], tiers: Sequence[str] | None
) -> pa.Table:
    reach = masses * ppm * 1e-6
    return store.structures.read_windows(masses - reach, masses + reach, columns, tiers).select(columns)


def by_formula(store: Store, text: str, columns: Sequence[str], tiers: Sequence[str] | None) -> pa.Table:
    """Neutral structures and permanent ions alike."""
    formula, mass = read_formula(text)
    table = by_masses(store, mass - _CHARGES * (PROTON_MASS + ELECTRON_MASS), 0.1, list({*columns, "formula"}), tiers)
    return table.filter(table["formula"].to_numpy() == formula).select(columns)


def by_keys(store: Store, keys: Sequence[str], columns: Sequence[str]) -> pa.Table:
    """Each key in the column `query`, with every structure that it finds, or with one row of nulls."""
    texts = [key.strip() for key in keys]
    positions, ids = store.find(texts, identifiers=True)
    missing = np.setdiff1d(np.arange(len(texts)), positions)
    others = [match[1].upper() if (match := _INCHIKEY.fullmatch(texts[place])) else texts[place] for place in missing]
    more = first_ids(store, others)
    if drawn := [place for place in np.flatnonzero(more < 0) if _may_be_smiles(others[place])]:
        from atlas.query.new_structures import identify

        more[drawn] = identify(store, [others[place] for place in drawn]).ids
    positions, ids = np.concatenate([positions, missing]), np.concatenate([ids, more])
    order = np.argsort(positions, kind="stable")
    return describe(store.structures, ids[order], columns).add_column(
        0, "query", pa.array(keys, pa.string()).take(positions[order])
    )


def nearest(store: Store, keys: Sequence[str], k: int, columns: Sequence[str], tiers: Sequence[str] | None) -> pa.Table:
    """The `k` structures with the highest Tanimoto similarity to each key, by an exact scan."""
    fingerprints = {row["query"]: row["fingerprint"] for row in by_keys(store, keys, ["fingerprint"]).to_pylist()}
    if unknown := [key for key, found in fingerprints.items() if found is None]:
        from atlas.store.rows import describe_structures

        for key, row in zip(unknown, describe_structures(unknown).to_pylist(), strict=True):
            if row["problem"]:
                raise AtlasError(f"{key!r} is not in the atlas, and is no usable SMILES: {row['problem']}.")
            fingerprints[key] = row["fingerprint"]
    queries = fingerprint_words(pa.array([fingerprints[key] for key in keys], pa.binary()))

    ids, scores = np.full((len(keys), k), -1), np.zeros((len(keys), k), np.float32)
    for shard in store.structures.shards(tiers):
        words = fingerprint_words(store.structures.read_shard(shard, ["fingerprint"])[0])
        rows, offsets = np.arange(shard.rows), np.array([0, shard.rows])
        for query in range(len(keys)):
            similarities = tanimoto(queries, np.full(shard.rows, query), words, rows)
            keep_best(shard.first_id + rows, rows, offsets, similarities, ids[query, None], scores[query, None])
    found = ids >= 0
    positions, places = np.nonzero(found)
    table = store.structures.read_ids(ids[found], columns).add_column(0, "tanimoto", pa.array(scores[found]))
    table = table.add_column(0, "rank", pa.array(places + 1, pa.int32()))
    return table.add_column(0, "query", pa.array(keys, pa.string()).take(positions))


def describe(table: ShardedTable, ids: np.ndarray, columns: Sequence[str]) -> pa.Table:
    """A row for each id, with nulls for -1."""
    missing = ids < 0
    if not missing.any():
        return table.read_ids(ids, columns)
    return table.read_ids(ids[~missing], columns).take(pa.array(np.cumsum(~missing) - 1, mask=missing))


def _may_be_smiles(text: str) -> bool:
    """Most identifiers fail this, and so are missed without loading RDKit."""
    return bool(re.fullmatch(r"(?:\[[^\]]+\]|Cl|Br|[BCNOPSFIbcnops]|(?<=.)[\d%()=#:./\\-])+", text))
