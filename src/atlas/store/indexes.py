"""The FAISS files: a flat index of 4-bit codes (see `atlas.spectra.binning`), one vector for each row of a shard."""

from collections.abc import Iterable
from pathlib import Path

import faiss
import numpy as np

from atlas.spectra.binning import GROUPS, SYMBOLS, encode, lookup_tables
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import PASSES, Mode, Weighted, weigh
from atlas.spectra.tolerance import Tolerance
from atlas.store.files import sha256_of
from atlas.store.manifest import DamagedFile
from atlas.store.reader import Store

_MAPPED = faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY


def write_index(peaks: Peaks, precursor_mz: np.ndarray, path: Path) -> None:
    """Index stored (square-rooted) spectra. The same spectra always give the same bytes."""
    index = faiss.IndexScalarQuantizer(2 * GROUPS, faiss.ScalarQuantizer.QT_4bit_uniform)
    faiss.copy_array_to_vector(np.array([-0.5, SYMBOLS - 1], np.float32), index.sq.trained)  # a code decodes to itself
    index.is_trained = True
    index.add_sa_codes(encode(weigh(peaks, precursor_mz, square_rooted=True)))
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
    first, last = PASSES[mode]
    codes = faiss.rev_swig_ptr(index.codes.data(), index.codes.size()).reshape(index.ntotal, GROUPS)
    return np.ascontiguousarray(codes[rows, first * GROUPS // 2 : last * GROUPS // 2])


class Scanner:
    """Codes laid out for FAISS's SIMD scan. Each symbol is a unit vector here, so a query is its own look-up table."""

    def __init__(self, codes: Iterable[np.ndarray], mode: Mode) -> None:
        groups = GROUPS * len(range(*PASSES[mode]))
        flat = faiss.IndexPQ(groups * SYMBOLS, groups, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(np.tile(np.eye(SYMBOLS, dtype=np.float32).ravel(), groups), flat.pq.centroids)
        flat.is_trained = True
        for piece in codes:
            flat.add_sa_codes(piece)
        self._index, self._mode = faiss.IndexPQFastScan(flat), mode

    def search(self, queries: Weighted, tolerance: Tolerance, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The best estimates and their rows, padded with -1."""
        # Callers bring their own threads. OpenMP's would hang a process that forks afterwards.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            return self._index.search(lookup_tables(queries, tolerance, self._mode), size)
        finally:
            faiss.omp_set_num_threads(threads)
