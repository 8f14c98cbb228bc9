"""Candidates that the user lists, in place of mass windows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.spectra.peaks import gather_ranges, offsets_from_counts, owners
from atlas.store.reader import Store


class CandidateLists:
    """Each molecule's SMILES, and what became of them in the batches read so far."""

    def __init__(self, table: pa.Table) -> None:
        """From the columns `molecule_id` and `smiles`."""
        molecules = table["molecule_id"].combine_chunks().dictionary_encode()
        codes = molecules.indices.to_numpy()
        self.positions = {name: position for position, name in enumerate(molecules.dictionary.to_pylist())}
        # The last, empty list serves molecules that have none.
        self._offsets = offsets_from_counts(np.bincount(codes, minlength=len(self.positions) + 1))
        self._smiles = table["smiles"].fill_null("").take(np.argsort(codes, kind="stable"))
        self.rejected: dict[str, dict[str, str]] = defaultdict(dict)  # by molecule, the reason for each SMILES
        self._batch: tuple[np.ndarray, pa.ListArray]

    def sizes(self, molecule_ids: pa.Array) -> np.ndarray:
        return np.diff(self._offsets)[self._find(molecule_ids.to_pylist())]

    def read(
        self, store: Store, molecule_ids: list[str], columns: Sequence[str]
    ) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The distinct structures, and the molecule and the row of each distinct pair."""
        found = self._find(molecule_ids)
        places, offsets = gather_ranges(self._offsets[found], self._offsets[found + 1])
        given = self._smiles.take(places).combine_chunks()
        distinct = given.dictionary_encode()
        structures, text_rows, reasons = resolve(store, distinct.dictionary.to_pylist(), columns)
        molecules, rows = owners(offsets), text_rows[distinct.indices.to_numpy()]
        for place in np.flatnonzero(rows < 0):
            self.rejected[molecule_ids[molecules[place]]][given[place].as_py()] = reasons[given[place].as_py()]

        usable = np.flatnonzero(rows >= 0)
        keys = molecules[usable] << 32 | rows[usable]
        pairs, counts = np.unique(keys, return_counts=True)
        spellings = given.take(usable[np.argsort(keys, kind="stable")])
        self._batch = pairs, pa.ListArray.from_arrays(offsets_from_counts(counts).astype(np.int32), spellings)
        return structures, pairs >> 32, pairs & 0xFFFFFFFF

    def spellings(self, molecules: np.ndarray, rows: np.ndarray) -> pa.ListArray:
        """For pairs of the last batch, the SMILES as the user gave them: stereoisomers share a pair."""
        pairs, spellings = self._batch
        return spellings.take(np.searchsorted(pairs, molecules << 32 | rows))

    def _find(self, molecule_ids: list[str]) -> np.ndarray:
        return np.array([self.positions.get(name, len(self.positions)) for name in molecule_ids], np.int64)


def resolve(store: Store, smiles: list[str], columns: Sequence[str]) -> tuple[pa.Table, np.ndarray, dict[str, str]]:
    """The distinct structures, each SMILES's row among them or -1, and the reason for each -1."""
    ids = first_ids(store, smiles)
    unknown = np.flatnonzero(ids < 0)
    new, new_rows = None, np.empty(0, np.int64)
    reasons: dict[str, str] = {}
    if len(unknown):
        try:
            from atlas.query.new_structures import identify, predict_rows

            ids[unknown], new_rows, structures, reasons = identify(store, [smiles[place] for place in unknown])
            new = predict_rows(store, structures, columns) if len(structures) else None
        except ModuleNotFoundError as error:
            raise AtlasError(
                f"The atlas does not hold {len(unknown):,} of the candidates as written, such as "
                f"{smiles[unknown[0]]!r}. Install {error.name} to rank them."
            ) from error
    stored = np.unique(ids[ids >= 0])
    rows = np.where(ids < 0, -1, np.searchsorted(stored, ids))
    rows[unknown[new_rows >= 0]] = len(stored) + new_rows[new_rows >= 0]
    table = store.structures.read_ids(stored, columns)
    return table if new is None else pa.concat_tables([table, new]), rows, reasons


def first_ids(store: Store, texts: list[str]) -> np.ndarray:
    """The structure that each text finds as it is written, or -1."""
    positions, found = store.find(texts)
    ids = np.full(len(texts), -1)
    ids[positions[::-1]] = found[::-1]
    return ids
