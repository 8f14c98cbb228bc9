"""Many spectra as three flat arrays."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Peaks(NamedTuple):
    """Spectrum `i` is `mz[offsets[i]:offsets[i + 1]]`, ascending, with its intensities."""

    mz: np.ndarray  # float32
    intensity: np.ndarray  # float32
    offsets: np.ndarray  # int64

    @property
    def size(self) -> int:
        """The number of spectra."""
        return len(self.offsets) - 1

    @classmethod
    def from_arrow(cls, mzs: pa.Array | pa.ChunkedArray, intensities: pa.Array | pa.ChunkedArray) -> "Peaks":
        """Flatten two list columns. A null list is a spectrum with no peaks."""
        mz, offsets = flatten(mzs)
        # Copies are writable, and numba compiles a second time for read-only arrays.
        return cls(mz.astype(np.float32), flatten(intensities)[0].astype(np.float32), offsets)

    def to_arrow(self) -> tuple[pa.ListArray, pa.ListArray]:
        """The m/z and intensity list columns."""
        offsets = pa.array(self.offsets, pa.int32())
        return pa.ListArray.from_arrays(offsets, self.mz), pa.ListArray.from_arrays(offsets, self.intensity)

    def take(self, rows: np.ndarray) -> "Peaks":
        """The chosen spectra, in the order given."""
        positions, offsets = gather_ranges(self.offsets[rows], self.offsets[rows + 1])
        return Peaks(self.mz[positions], self.intensity[positions], offsets)


def offsets_from_counts(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(offsets: np.ndarray) -> np.ndarray:
    """For each item of a flat array, the number of the group that it belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def gather_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All positions in the ranges, end to end, and the offsets of each range among them."""
    offsets = offsets_from_counts(stops - starts)
    return np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1]), offsets


def flatten(lists: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The values and offsets of a list column."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    counts = lists.value_lengths().fill_null(0).to_numpy()
    return lists.flatten().to_numpy(zero_copy_only=False), offsets_from_counts(counts)
