"""The stored spectra that one search runs over."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import parse_adduct
from atlas.query.hits import References
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import weigh
from atlas.store import layout, schemas
from atlas.store.manifest import Shard
from atlas.store.reader import ShardedTable, Store
from atlas.store.shards import covered, numbers

MassRange = tuple[float, float]
PLAIN_IONS = {1: "[M+H]+", -1: "[M-H]-"}  # by polarity


@dataclass(frozen=True)
class SpectrumSet:
    """One tier's predicted spectra of one ion type or, with no predictor, one library's spectra of that polarity."""

    part: str
    predictor: str | None
    ion_type: str
    mass_range: MassRange | None = None

    @property
    def key(self) -> str:
        return layout.spectra_key(self.predictor, self.ion_type) if self.predictor else schemas.MEASURED

    def table(self, store: Store) -> ShardedTable:
        return store.structures if self.predictor else store.library

    def shards(self, store: Store) -> list[Shard]:
        low, high = self.mass_range if self.predictor and self.mass_range else (-np.inf, np.inf)
        return [shard for shard in self.table(store).shards([self.part]) if shard.low <= high and shard.high >= low]

    def members(self, store: Store, shard: Shard) -> np.ndarray:
        """The rows of a shard that belong to the set."""
        if self.predictor and not self.mass_range:
            return np.arange(shard.rows)
        return np.flatnonzero(self._belongs(self.table(store).read_shard(shard, self._selecting)))

    def members_near(self, store: Store, shard: Shard, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """The members whose precursor m/z lies in any of these windows, or within float rounding of one."""
        if self.predictor:
            lows, highs = map(parse_adduct(self.ion_type).neutral_mass, (lows - 1e-9, highs + 1e-9))
        if not ((lows <= shard.high) & (highs >= shard.low)).any():
            return np.empty(0, np.int64)
        table = self.table(store).read_shard(shard, self._selecting)
        values = numbers(table[self.table(store).sorted_by])
        rows = covered(values.searchsorted(lows), values.searchsorted(highs, "right"))
        return rows[self._belongs(table)[rows]]

    def read(self, store: Store, ids: np.ndarray) -> References:
        if self.predictor:
            columns = [*schemas.spectrum_columns(self.predictor, self.ion_type), "search_mass"]
        else:
            columns = ["mz", "intensity", "precursor_mz"]
        mz, intensity, masses = self.table(store).read_ids(ids, columns).columns
        precursors = parse_adduct(self.ion_type).mz(numbers(masses)) if self.predictor else numbers(masses)
        return References(ids, weigh(Peaks.from_arrow(mz, intensity), precursors, square_rooted=True))

    @property
    def _selecting(self) -> list[str]:
        return ["search_mass"] if self.predictor else ["search_mass", "polarity", "precursor_mz"]

    def _belongs(self, table: pa.Table) -> np.ndarray:
        low, high = self.mass_range or (-np.inf, np.inf)
        masses = numbers(table["search_mass"])
        inside = (masses >= low) & (masses <= high)
        return (
            inside if self.predictor else inside & (numbers(table["polarity"]) == parse_adduct(self.ion_type).polarity)
        )
