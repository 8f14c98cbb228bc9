"""An atlas that keeps some tiers and libraries in memory."""

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.store import schemas
from atlas.store.manifest import Manifest, Part, Shard
from atlas.store.reader import ShardedTable, Store
from atlas.store.shards import covered, numbers, take


class ResidentTable(ShardedTable):
    """Reads each column of the held parts once, when it is first needed."""

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        parts: Sequence[Part],
        base: pa.Schema,
        sorted_by: str,
        held: Collection[str],
    ) -> None:
        super().__init__(root, manifest, parts, base, sorted_by)
        self._names = [part.name for part in parts]
        self._held = [name for name in self._names if name in held]
        self._id_column = base.names[0]
        self._tables: dict[tuple[str, ...], pa.Table] = {}
        self._columns: dict[str, pa.ChunkedArray] = {}

    def read_shard(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        if shard in self.shards(self._held):
            return self._table(columns).slice(self._ids.searchsorted(shard.first_id), shard.rows)
        return super().read_shard(shard, columns)

    def read_ids(self, ids: np.ndarray, columns: Sequence[str]) -> pa.Table:
        rows = self._ids.searchsorted(ids)
        if len(self._ids) and (self._ids.take(rows, mode="clip") == ids).all():
            return take(self._table(columns), rows)
        return super().read_ids(ids, columns)

    def read_windows(
        self, lows: np.ndarray, highs: np.ndarray, columns: Sequence[str], parts: Sequence[str] | None = None
    ) -> pa.Table:
        self.shards(parts)  # refuses an unknown name
        pieces = []
        for name in (name for name in self._names if not parts or name in parts):
            if name in self._held:
                start, values = self._sorted_values[name]
                rows = start + covered(values.searchsorted(lows), values.searchsorted(highs, "right"))
                pieces.append(take(self._table([*columns, self.sorted_by]), rows))
            else:
                pieces.append(super().read_windows(lows, highs, columns, [name]))
        return pieces[0] if len(pieces) == 1 else pa.concat_tables(pieces).sort_by(self.sorted_by)

    @cached_property
    def _ids(self) -> np.ndarray:
        return numbers(self._table([self._id_column])[0])

    @cached_property
    def _sorted_values(self) -> dict[str, tuple[int, np.ndarray]]:
        """For each held part, its first row and its sort column."""
        values = numbers(self._table([self.sorted_by])[0])
        stops = np.cumsum([sum(shard.rows for shard in self.shards([name])) for name in self._held])
        return {
            name: (start, values[start:stop]) for name, start, stop in zip(self._held, [0, *stops], stops, strict=False)
        }

    def _table(self, columns: Sequence[str]) -> pa.Table:
        key = tuple(dict.fromkeys(columns))
        if key not in self._tables:
            for name in (name for name in key if name not in self._columns):
                self._columns[name] = self.read_all([name], self._held).combine_chunks()[0]
            self._tables[key] = pa.table({name: self._columns[name] for name in key})
        return self._tables[key]


class ResidentStore(Store):
    def __init__(self, root: Path, manifest: Manifest, held: Collection[str]) -> None:
        super().__init__(root, manifest)
        names = [part.name for part in manifest.parts]
        if unknown := set(held) - set(names):
            raise AtlasError(f"The atlas has no {min(unknown)!r} to keep in memory. Choose from: {', '.join(names)}.")
        self.held = frozenset(held)
        self.derived: dict[Hashable, Any] = {}  # what searches have made of the held parts
        if any(tier.name in held for tier in manifest.tiers):
            self.structures = ResidentTable(root, manifest, manifest.tiers, schemas.STRUCTURES, "search_mass", held)
        if any(library.name in held for library in manifest.libraries):
            self.library = ResidentTable(root, manifest, manifest.libraries, schemas.LIBRARY, "precursor_mz", held)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root, self.manifest, self.held)
