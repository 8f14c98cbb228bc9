"""The FAISS files: binned spectra as 4-bit product codes, one vector for each row of a shard."""

from collections.abc import Iterable
from pathlib import Path

import faiss
import numpy as np

from atlas.spectra import binning
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import PASSES, Mode, Weighted, weigh
from atlas.spectra.tolerance import Tolerance
from atlas.store.files import sha256_of
from atlas.store.manifest import DamagedFile
from atlas.store.reader import Store

_MAPPED = faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY


def write_index(peaks: Peaks, precursor_mz: np.ndarray, path: Path) -> None:
    """Index stored (square-rooted) spectra. The same spectra always give the same bytes."""
    groups = 2 * binning.GROUPS
    index = faiss.IndexPQ(groups, groups, 4, faiss.METRIC_INNER_PRODUCT)
    index.is_trained = True
    index.add_sa_codes(binning.encode(weigh(peaks, precursor_mz, square_rooted=True)))
    path.write_bytes(faiss.serialize_index(index).data)


def index_size(path: Path) -> int:
    """The number of spectra in an index."""
    return faiss.read_index(str(path), _MAPPED).ntotal


def read_codes(store: Store, name: str, rows: np.ndarray, mode: Mode) -> np.ndarray:
    """These rows' codes for one mode of search, from the memory-mapped index."""
    path = store.root / name
    if sha256_of(path) != store.manifest.files[name].sha256:
        raise DamagedFile(path, "is damaged")
    index = faiss.read_index(str(path), _MAPPED)
    codes = faiss.rev_swig_ptr(index.codes.data(), index.codes.size()).reshape(index.ntotal, 2, binning.GROUPS // 2)
    return codes[rows, slice(*PASSES[mode])].reshape(len(rows), len(range(*PASSES[mode])) * codes.shape[2])


class Scanner:
    """Codes laid out for FAISS's SIMD scan. Each code is a unit vector here, so a query is its own look-up table."""

    def __init__(self, codes: Iterable[np.ndarray], mode: Mode) -> None:
        groups = binning.GROUPS * len(range(*PASSES[mode]))
        flat = _product_index(np.tile(np.eye(16, dtype=np.float32), (groups, 1, 1)))
        for piece in codes:
            flat.add_sa_codes(piece)
        self._index, self._mode = faiss.IndexPQFastScan(flat), mode

    def search(self, queries: Weighted, tolerance: Tolerance, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The best estimates and their rows, padded with -1."""
        # Callers bring their own threads. OpenMP's would hang a process that forks afterwards.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            return self._index.search(binning.lookup_tables(queries, tolerance, self._mode), size)
        finally:
            faiss.omp_set_num_threads(threads)


def _product_index(centroids: np.ndarray) -> faiss.IndexPQ:
    groups, _, width = centroids.shape
    index = faiss.IndexPQ(groups * width, groups, 4, faiss.METRIC_INNER_PRODUCT)
    faiss.copy_array_to_vector(centroids.ravel(), index.pq.centroids)
    index.is_trained = True
    return index
