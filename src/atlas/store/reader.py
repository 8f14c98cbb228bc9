"""Reading a finished atlas."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from atlas.errors import AtlasError
from atlas.spectra.peaks import gather_ranges
from atlas.store import layout, schemas
from atlas.store.manifest import DamagedFile, Manifest, Part, Shard, read_manifest
from atlas.store.shards import SortedFile, numbers, take


class ShardedTable:
    """The shards of all tiers, or of all libraries, as one table.

    A column that only some tiers have is null in the others. `parts` picks tiers or libraries by name.
    """

    def __init__(self, root: Path, manifest: Manifest, parts: Sequence[Part], base: pa.Schema, sorted_by: str) -> None:
        self.sorted_by = sorted_by
        self.schema = pa.unify_schemas([base, *map(manifest.schema_of, parts)])
        self._parts = {part.name: part for part in parts}
        self._files = {
            shard.path: SortedFile(root / shard.path, manifest.files[shard.path], sorted_by) for shard in self.shards()
        }

    def __len__(self) -> int:
        return sum(part.rows for part in self._parts.values())

    def shards(self, parts: Sequence[str] | None = None) -> list[Shard]:
        """In order of id."""
        if unknown := set(parts or ()) - self._parts.keys():
            raise AtlasError(f"The atlas has no {min(unknown)!r}. Choose from: {', '.join(self._parts)}.")
        return [shard for name, part in self._parts.items() if not parts or name in parts for shard in part.shards]

    def read_shard(self, shard: Shard, columns: Sequence[str]) -> pa.Table:
        return self._read_whole([shard], columns)

    def read_all(self, columns: Sequence[str], parts: Sequence[str] | None = None) -> pa.Table:
        """In order of id: part by part, each ascending in the sort column."""
        return self._read_whole(self.shards(parts), columns)

    def read_windows(
        self, lows: np.ndarray, highs: np.ndarray, columns: Sequence[str], parts: Sequence[str] | None = None
    ) -> pa.Table:
        """Once each, the rows in any of the closed windows, ascending in the sort column, which is always there.

        Window `i` is then the rows from `searchsorted(values, lows[i])` to `searchsorted(values, highs[i], "right")`.
        """
        lows, highs = np.asarray(lows, np.float64), np.asarray(highs, np.float64)
        pieces = []
        for shard in self.shards(parts):
            if (inside := (lows <= shard.high) & (highs >= shard.low)).any():
                pieces.append(self._files[shard.path].read_windows(lows[inside], highs[inside], columns))
        table = self._join(pieces, [*columns, self.sorted_by])
        values = numbers(table[self.sorted_by])
        return table if np.all(values[:-1] <= values[1:]) else take(table, np.argsort(values, kind="stable"))

    def read_ids(self, ids: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """A row for each id, in the order given."""
        distinct, places = np.unique(np.asarray(ids, np.int64), return_inverse=True)
        pieces = []
        for shard in self.shards():
            start, stop = np.searchsorted(distinct, (shard.first_id, shard.first_id + shard.rows))
            if start < stop:
                pieces.append(self._files[shard.path].read_rows(distinct[start:stop] - shard.first_id, columns))
        table = self._join(pieces, columns)
        if table.num_rows != len(distinct):
            raise AtlasError(f"{len(distinct) - table.num_rows} of the ids are not in this atlas.")
        return take(table, places)

    def _read_whole(self, shards: list[Shard], columns: Sequence[str]) -> pa.Table:
        wanted = list(dict.fromkeys([*columns, self.sorted_by]))
        return self._join([self._files[shard.path].read(wanted) for shard in shards], columns)

    def _join(self, pieces: list[pa.Table], columns: Sequence[str]) -> pa.Table:
        if unknown := set(columns) - set(self.schema.names):
            raise AtlasError(f"The atlas has no column {min(unknown)!r}. It has: {', '.join(self.schema.names)}.")
        schema = pa.schema([self.schema.field(name) for name in dict.fromkeys(columns)])
        filled = [
            [piece[f.name] if f.name in piece.column_names else pa.nulls(piece.num_rows, f.type) for f in schema]
            for piece in pieces or [pa.table({})]
        ]
        return pa.concat_tables(pa.Table.from_arrays(arrays, schema=schema) for arrays in filled)


class Store:
    """An atlas as it was when it was opened: a later `add` changes nothing that this reads."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self.root, self.manifest = root, manifest
        self.model_folder = root / layout.MODEL
        self.structures = ShardedTable(root, manifest, manifest.tiers, schemas.STRUCTURES, "search_mass")
        self.library = ShardedTable(root, manifest, manifest.libraries, schemas.LIBRARY, "precursor_mz")
        lookups = [layout.lookup_file(tier.folder) for tier in manifest.tiers]
        self._lookups = [SortedFile(root / path, manifest.files[path], "key") for path in lookups]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Store":
        """Refuses an unfinished build, a newer format, and missing or truncated files."""
        root = Path(path).absolute()
        manifest = read_manifest(root)
        for name, record in manifest.files.items():
            if name not in layout.DERIVED and (fault := size_fault(root / name, record.size)):
                raise DamagedFile(root / name, fault)
        return cls(root, manifest)

    def __reduce__(self) -> tuple[type, tuple[Path, Manifest]]:
        return type(self), (self.root, self.manifest)

    def find(self, texts: Iterable[str], *, identifiers: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a position in `texts` and a `structure_id`, ordered by position, then by id.

        A text finds a structure if it is the SMILES (as written, or standardised) or the InChIKey's first block of any
        row that was merged into it. With `identifiers`, the texts are those rows' identifiers, which may find several.
        """
        wanted = schemas.text_keys(texts, identifiers=identifiers)
        tables = [lookup.read_windows(wanted, wanted, ["structure_id"]) for lookup in self._lookups]
        keys, ids = (
            np.concatenate([np.empty(0, np.int64), *(numbers(table[name]) for table in tables)])
            for name in schemas.LOOKUP.names
        )
        keys, ids = np.unique(np.stack([keys, ids]), axis=1) if len(tables) > 1 else (keys, ids)
        found, offsets = gather_ranges(np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right"))
        return np.repeat(np.arange(len(wanted)), np.diff(offsets)), ids[found]


def size_fault(path: Path, size: int) -> str | None:
    try:
        found = path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    return None if found == size else f"has {found:,} bytes and should have {size:,}"
