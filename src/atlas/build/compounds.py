"""Which rows are one compound, among a shard's own rows and those of the earlier tiers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.build.job import Job
from atlas.store.reader import Store
from atlas.workers import Workers

IDENTITY = ["smiles", "inchikey14", "tautomer_hash"]
_MASSES_AT_A_TIME = 200  # each can hold thousands of rows of a large tier


def earlier_structures(job: Job, rows: pa.Table) -> pa.Table:
    """The stored structures that may be the same compound as one of the rows, in order of id."""
    structures = Store(job.root, job.before).structures
    masses, hashes, keys = np.unique(rows["search_mass"]), rows["tautomer_hash"].unique(), rows["inchikey14"].unique()
    step = _MASSES_AT_A_TIME if len(structures) > 2_000_000 else max(len(masses), 1)
    found = []
    for start in range(0, max(len(masses), 1), step):
        wanted = masses[start : start + step]
        table = structures.read_windows(wanted - 1e-6, wanted + 1e-6, ["structure_id", *IDENTITY])
        found.append(
            table.filter(pc.or_(pc.is_in(table["tautomer_hash"], hashes), pc.is_in(table["inchikey14"], keys)))
        )
    return pa.concat_tables(found).sort_by("structure_id")


def find_compounds(tables: Sequence[pa.Table], workers: Workers) -> list[np.ndarray]:
    """For each row of each table, the row that stands for its compound, counting through the tables end to end.

    That row is in the first table that has the compound, and the very first holds stored structures.
    Among that table's rows it is the best drawing.
    """
    rows = pa.concat_tables(table.select(IDENTITY) for table in tables).combine_chunks()
    sizes = [len(table) for table in tables]
    table_of = np.repeat(np.arange(len(tables)), sizes)
    codes = rows["inchikey14"].combine_chunks().dictionary_encode().indices.to_numpy()
    firsts = np.unique(codes, return_index=True)[1]  # ascending, since codes are given in order of appearance

    hashes = rows["tautomer_hash"].to_numpy()[firsts]
    order = np.argsort(hashes, kind="stable")
    _, starts, counts = np.unique(hashes[order], return_index=True, return_counts=True)
    groups = [order[start : start + count] for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True)]
    groups = [group for group in groups if firsts[group[-1]] >= sizes[0]]  # stored ones are known to differ
    smiles = rows["smiles"].take(firsts).to_pylist()
    joined = [" ".join(smiles[member] for member in group) for group in groups]

    chosen = firsts.copy()
    for positions, matches in workers.map_molecules(_match, joined, batch_rows=64) if groups else ():
        for position, best in zip(positions, matches, strict=True):
            members = firsts[groups[position]]
            earliest = members[[best.index(label) for label in best]]
            chosen[groups[position]] = np.where(table_of[members[best]] == table_of[earliest], members[best], earliest)
    return np.split(chosen[codes], np.cumsum(sizes)[:-1])


def _match(groups: Sequence[str]) -> list[list[int]]:
    from atlas.structures.identity import match_tautomers  # RDKit is for the workers

    return [match_tautomers(group.split()) for group in groups]
