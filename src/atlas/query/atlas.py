"""The Python interface to a finished atlas."""

import os
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import Adduct, parse_adduct
from atlas.errors import AtlasError
from atlas.formats.bit_probabilities import read_bit_probabilities
from atlas.formats.spectra import read_spectra
from atlas.formats.tables import read_candidates
from atlas.query import lookup
from atlas.query.options import MOST_HITS, RankOptions, check_count, check_ppm, fragment_tolerance
from atlas.query.polarity import settle_polarity
from atlas.query.pooling import DESCRIBING
from atlas.query.rank import rank
from atlas.query.search import Searcher, SearchMode, SearchOptions, search
from atlas.spectra.windows import DEFAULT_PPM
from atlas.store.reader import Store
from atlas.store.resident import ResidentStore

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Names = str | Sequence[str]  # a list, or one text with commas


class Atlas:
    """An atlas as it was when it was opened. Threads can share it, and it pickles as little more than its path.

    `queries` is whatever `read_spectra` takes: paths, an Arrow, pandas or polars table, or matchms spectra.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._databases: dict[int, DuckDBPyConnection] = {}  # by process, since none survives a fork
        self._connecting = threading.Lock()

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, in_memory: bool | Names = False) -> "Atlas":
        """With `in_memory`, all tiers and libraries, or the named ones, stay in memory from their first use."""
        store = Store.open(path)
        if in_memory:
            held = [part.name for part in store.manifest.parts] if in_memory is True else _names(in_memory)
            store = ResidentStore(store.root, store.manifest, held or ())
        return cls(store)

    @property
    def path(self) -> Path:
        return self.store.root

    def __len__(self) -> int:
        return len(self.store.structures)

    def __repr__(self) -> str:
        manifest = self.store.manifest
        held: Collection[str] = self.store.held if isinstance(self.store, ResidentStore) else ()
        tiers, libraries = (
            ", ".join(f"{part.name} {part.rows:,}{' in memory' * (part.name in held)}" for part in parts) or "none"
            for parts in (manifest.tiers, manifest.libraries)
        )
        return (
            f"<Atlas {str(self.path)!r}: structures: {tiers}; measured spectra: {libraries}; "
            f"predictors: {', '.join(manifest.predictors)}; ion types: {', '.join(manifest.ion_types)}>"
        )

    def __reduce__(self) -> tuple[type, tuple[Store]]:
        return type(self), (self.store,)

    def rank(
        self,
        queries: Any,
        *,
        candidates: Any = None,
        channels: Names | None = None,
        ppm: float | None = None,
        fragment_tolerance_da: float | None = None,
        hold_formula: bool = False,
        tiers: Names | None = None,
        top: int | None = None,
        fusion: Path | str | None = None,
        popularity: bool = False,
        bit_probabilities: Any = None,
        ion_mode: str | None = None,
    ) -> pa.Table:
        """A row for each molecule and candidate, with `rank`, `score`, `probability` and every channel's features.

        Candidates are the structures within `ppm` (10 by default) of a molecule's mass, or those of `candidates`, a
        file or table of `molecule_id, smiles`. `hold_formula` keeps those of the formula that a query states.
        `ion_mode`, `positive` or `negative`, holds for the spectra that state no adduct, whatever their file says.
        """
        options = RankOptions(
            ppm=None if ppm is None else check_ppm(ppm),
            tolerance=fragment_tolerance(fragment_tolerance_da),
            tiers=_names(tiers),
            hold_formula=hold_formula,
            fusion=fusion,
            popularity=popularity,
            bit_probabilities=None if bit_probabilities is None else read_bit_probabilities(bit_probabilities),
        )
        return rank(
            self.store,
            settle_polarity(self.store, read_spectra(queries), ion_mode),
            options,
            channels=_names(channels),
            candidates=None if candidates is None else read_candidates(candidates),
            top=None if top is None else check_count("top", top),
        )

    def search(
        self,
        queries: Any,
        *,
        k: int = 10,
        mode: SearchMode = "open",
        against: str = "predicted",
        exact: bool = False,
        mass_range: tuple[float, float] | None = None,
        ppm: float = DEFAULT_PPM,
        fragment_tolerance_da: float | None = None,
        tiers: Names | None = None,
        ion_mode: str | None = None,
    ) -> pa.Table:
        """For each spectrum, the `k` stored spectra of highest entropy similarity.

        `against` is `predicted`, `library` or another predictor's key. Peaks match by m/z (`open`), by their
        distance from the precursor (`neutral_loss`) or by either (`hybrid`); `identity` is `open` among precursors
        within `ppm`. `exact` scores every spectrum in place of a shortlist.
        """
        options = SearchOptions(k, mode, against, exact, mass_range, ppm, fragment_tolerance_da, _names(tiers))
        return search(self.store, settle_polarity(self.store, read_spectra(queries), ion_mode), options)

    def searcher(self, adduct: str = "[M+H]+", *, tiers: Names | None = None, **options: Any) -> Searcher:
        """A function from one spectrum's `mz, intensity, precursor_mz` to its hits' ids and scores.

        It takes the options of `search`, and spares a loop over single spectra the cost of making tables.
        """
        return Searcher(self.store, _adduct(adduct), SearchOptions(tiers=_names(tiers), **options))

    def window(
        self,
        mass: float | None = None,
        *,
        mz: float | None = None,
        adduct: str = "[M+H]+",
        formula: str | None = None,
        ppm: float = DEFAULT_PPM,
        tiers: Names | None = None,
        columns: Names | None = None,
    ) -> pa.Table:
        """Every structure within `ppm` of a neutral mass, or of the mass behind an `mz`, or with a `formula`."""
        if (mass, mz, formula).count(None) != 2:
            raise AtlasError("Give one of mass, mz and formula.")
        if formula is not None:
            return lookup.by_formula(self.store, formula, self._columns(columns), _names(tiers))
        masses = [mass] if mz is None else [ion.neutral_mass(mz) for ion in _adduct(adduct).readings]
        return lookup.by_masses(self.store, np.array(masses), check_ppm(ppm), self._columns(columns), _names(tiers))

    def get(self, keys: str | Sequence[str], *, columns: Names | None = None) -> pa.Table:
        """Structures by identifier, InChIKey or SMILES, each beside its `query`. A key that finds none has nulls."""
        return lookup.by_keys(self.store, _texts(keys), self._columns(columns))

    def similar(
        self, keys: str | Sequence[str], *, k: int = 10, tiers: Names | None = None, columns: Names | None = None
    ) -> pa.Table:
        """The `k` structures nearest by fingerprint to each identifier, InChIKey or SMILES."""
        return lookup.nearest(
            self.store, _texts(keys), check_count("k", k, MOST_HITS), self._columns(columns), _names(tiers)
        )

    def sql(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None, **tables: Any) -> pa.Table:
        """Run DuckDB SQL on the atlas's views. Keyword arguments add tables or frames under their names."""
        import duckdb

        from atlas.store.catalogue import connect

        try:
            with self._connecting:
                if os.getpid() not in self._databases:
                    self._databases[os.getpid()] = connect(self.store.root, self.store.manifest)
                cursor = self._databases[os.getpid()].cursor()
            with cursor:
                for name, table in tables.items():
                    cursor.register(name, table)
                result = cursor.sql(query, params=parameters)
                return pa.table({}) if result is None else result.to_arrow_table()
        except duckdb.Error as error:
            raise AtlasError(str(error)) from error

    def _columns(self, columns: Names | None) -> list[str]:
        return _names(columns) or [*DESCRIBING, *self.store.manifest.source_columns]


def _adduct(text: str) -> Adduct:
    try:
        return parse_adduct(text)
    except ValueError as error:
        raise AtlasError(str(error)) from error


def _names(names: Names | None) -> list[str] | None:
    listed = names.split(",") if isinstance(names, str) else names or ()
    return [name.strip() for name in listed if name.strip()] or None


def _texts(keys: str | Sequence[str]) -> list[str]:
    return [str(key) for key in ([keys] if isinstance(keys, str | int) else keys)]
