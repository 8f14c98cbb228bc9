"""The FAISS files: binned spectra as 4-bit product codes, one vector for each row of a shard."""

from pathlib import Path

import faiss
import numpy as np

from atlas.spectra import binning
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import weigh


def write_index(peaks: Peaks, precursor_mz: np.ndarray, path: Path) -> None:
    """Index stored (square-rooted) spectra. The same spectra always give the same bytes."""
    groups = 2 * binning.GROUPS
    index = faiss.IndexPQ(groups, groups, 4, faiss.METRIC_INNER_PRODUCT)
    index.is_trained = True
    index.add_sa_codes(binning.encode(weigh(peaks, precursor_mz, square_rooted=True)))
    path.write_bytes(faiss.serialize_index(index).data)


def index_size(path: Path) -> int:
    """The number of spectra in an index."""
    return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY).ntotal
