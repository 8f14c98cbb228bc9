"""Time searches of an atlas's [M+H]+ spectra beside ms-entropy's Flash search and matchms, each on one thread.

python benchmarks/peers.py ATLAS --data DIR

Every tool runs in a process of its own, with its index in memory. It gets the same cleaned queries and returns the
best ten within 0.01 Da. Flash search returns all scores; NumPy's argpartition picks its ten, being quicker than its
own function for that, and its time without the picking is given too.
"""

import argparse
import logging
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas import Atlas, read_spectra
from atlas.chem.adducts import parse_adduct
from atlas.query.hits import Hits
from atlas.query.spectrum_sets import SpectrumSet
from atlas.query.vectors import DiskSearch, shortlist_size
from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import Weighted, weigh
from atlas.spectra.tolerance import Tolerance
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns

ION, K, TOLERANCE_DA, PPM = "[M+H]+", 10, 0.01, 10.0
SCANNED = 100  # queries whose exact top ten is found by scoring every spectrum

Times = dict[tuple[str, str], float]  # milliseconds a query, by task and by way of doing it


def time_ours(folder: Path, table: pa.Table) -> tuple[str, Times]:
    queries, singles = as_arrays(*peaks_of(table)), [table.take([row]) for row in range(len(table))]
    options = {"fragment_tolerance_da": TOLERANCE_DA, "k": K}
    Atlas.open(folder).search(singles[0], mass_range=(300, 301), exact=True)  # loads the kernels
    with Loading() as loading:
        atlas = Atlas.open(folder, in_memory=True)
        atlas.search(singles[0])
    times = {}
    for task, mode in (("window", "identity"), ("open", "open"), ("hybrid", "hybrid")):
        searcher = atlas.searcher(ION, mode=mode, **options)
        times[task, "batch"] = each([table], lambda rows, m=mode: atlas.search(rows, mode=m, **options)) / len(table)
        times[task, "one query, arrays"] = each(queries, lambda query, find=searcher: find(*query[1].T, query[0]))
        times[task, "one query, tables"] = each(singles, lambda row, m=mode: atlas.search(row, mode=m, **options))
    times["window", "batch, rank --channels predicted"] = each(
        [table], lambda rows: atlas.rank(rows, channels="predicted")
    ) / len(table)
    return loading.summary, times


def time_flash(folder: Path, table: pa.Table) -> tuple[str, Times]:
    from ms_entropy import FlashEntropySearch

    stored = as_arrays(*stored_peaks(folder))
    with Loading() as loading:
        flash = FlashEntropySearch()
        flash.build_index([{"precursor_mz": mz, "peaks": peaks} for mz, peaks in stored], noise_threshold=0)

    def scores(mode: str, precursor: float, peaks: np.ndarray) -> np.ndarray:
        tolerances = {"ms1_tolerance_in_da": precursor * PPM * 1e-6, "ms2_tolerance_in_da": TOLERANCE_DA}
        return flash.search(precursor, peaks, method=mode, noise_threshold=0, **tolerances)[f"{mode}_search"]

    queries = as_arrays(*peaks_of(table))
    return loading.summary, {
        ("window", "scores only"): each(queries, lambda query: scores("identity", *query)),
        ("open", "scores only"): each(queries, lambda query: scores("open", *query)),
        ("open", "top ten"): each(queries, lambda query: np.argpartition(-scores("open", *query), K)[:K]),
        ("hybrid", "scores only"): each(queries[::4], lambda query: scores("hybrid", *query)),
    }


def time_matchms(folder: Path, table: pa.Table) -> tuple[str, Times]:
    from matchms import Spectrum
    from matchms.similarity import CosineGreedy, EntropyGreedy, EntropySearch

    stored, queries = as_arrays(*stored_peaks(folder)), as_arrays(*peaks_of(table))
    tool = EntropySearch(tolerance=TOLERANCE_DA, noise_cutoff=None)

    def prepare(spectra: list[tuple[float, np.ndarray]]) -> Any:
        return tool.prepare_peak_arrays([peaks for _, peaks in spectra], [mz for mz, _ in spectra])

    def top_ten(spectra: list[tuple[float, np.ndarray]]) -> Any:
        return tool.search_prepared_topk(prepare(spectra), index, k=K)

    prepare(queries[:1])  # compiles
    with Loading() as loading:
        index = tool.build_index_prepared(prepare(stored))
        tool.prime_index(index)
    times = {
        ("open", "EntropySearch, batch"): each([queries], top_ten) / len(queries),
        ("open", "EntropySearch, one query"): each(queries, lambda query: top_ten([query])),
    }

    def spectrum(precursor: float, peaks: np.ndarray) -> Any:
        return Spectrum(*peaks.T.astype(float), {"precursor_mz": precursor}, metadata_harmonization=False)

    # Looking up the windows is not even counted.
    precursors = np.array([mz for mz, _ in stored])
    windows = [
        (
            spectrum(*query),
            [spectrum(*stored[row]) for row in np.flatnonzero(abs(precursors / query[0] - 1) < PPM / 1e6)],
        )
        for query in queries[::4]
    ]
    for kind in (CosineGreedy, EntropyGreedy):
        pair = kind(tolerance=TOLERANCE_DA).pair
        times["window", kind.__name__] = each(
            windows, lambda window, f=pair: [f(window[0], other) for other in window[1]]
        )
    return loading.summary, times


def recalls(folder: Path, table: pa.Table) -> dict[str, float]:
    """The share of each query's exact top ten that a search returns. Equal scores count as equal hits."""
    atlas, queries = Atlas.open(folder, in_memory=True), weigh(*peaks_of(table.slice(0, SCANNED)))
    stored = DiskSearch(atlas.store, SpectrumSet(atlas.store.manifest.tiers[0].name, OWN_PREDICTOR, ION))
    scanned, exact, shortlisted = (Hits.empty(queries, K, "open", Tolerance(TOLERANCE_DA, 0)) for _ in range(3))
    stored.search_precursors(scanned, np.zeros(len(scanned.ids)), np.full(len(scanned.ids), np.inf))
    stored.search(exact, exact=True)
    stored.search_shortlists(shortlisted, shortlist_size(stored.rows, K))

    def recall(hits: Hits) -> float:
        return np.sum((hits.scores > 0) & (hits.scores >= scanned.scores[:, -1:])) / np.count_nonzero(scanned.scores)

    return {"in memory, or --exact": recall(exact), "FAISS shortlists from disk": recall(shortlisted)}


class Loading:
    def __enter__(self) -> "Loading":
        self._start = time.process_time(), self._megabytes()
        return self

    def __exit__(self, *_: object) -> None:
        pa.default_memory_pool().release_unused()
        self.summary = f"{time.process_time() - self._start[0]:.1f} s and {self._megabytes() - self._start[1]:.0f} MB"

    @staticmethod
    def _megabytes() -> float:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def each(items: list[Any], call: Callable[[Any], object]) -> float:
    """Milliseconds of CPU an item, after one call to warm up."""
    call(items[0])
    start = time.process_time()
    for item in items:
        call(item)
    return 1000 * (time.process_time() - start) / len(items)


def peaks_of(table: pa.Table) -> Weighted:
    precursors = table["precursor_mz"].to_numpy()
    return Weighted(clean_peaks(Peaks.from_arrow(table["mzs"], table["intensities"]), precursors), precursors)


def stored_peaks(folder: Path) -> tuple[Peaks, np.ndarray]:
    table = Atlas.open(folder).store.structures.read_all([*spectrum_columns(OWN_PREDICTOR, ION), "search_mass"])
    peaks = Peaks.from_arrow(table[0], table[1])
    return peaks._replace(intensity=peaks.intensity**2), parse_adduct(ION).mz(table["search_mass"].to_numpy())


def as_arrays(peaks: Peaks, precursors: np.ndarray) -> list[tuple[float, np.ndarray]]:
    spectra = np.split(np.column_stack([peaks.mz, peaks.intensity]), peaks.offsets[1:-1])
    return list(zip(precursors.tolist(), spectra, strict=True))


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1, initializer=logging.disable) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path, help="with one tier")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--queries", type=int, default=400)
    arguments = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

    table = read_spectra(arguments.data / "benchmarks" / "natural" / "test.parquet").filter(pc.field("adduct") == ION)
    usable = np.flatnonzero(np.diff(peaks_of(table).peaks.offsets))
    table = table.take(np.random.default_rng(0).permutation(usable)[: arguments.queries])
    table = table.set_column(1, "molecule_id", table["spectrum_id"]).combine_chunks()
    print(f"{len(table)} measured queries against {len(Atlas.open(arguments.atlas)):,} predicted spectra")

    results = {}
    for tool, function in (("atlas", time_ours), ("Flash", time_flash), ("matchms", time_matchms)):
        loading, results[tool] = in_own_process(function, arguments.atlas, table)
        print(f"{tool} loads in {loading}", flush=True)
    ours = results.pop("atlas")
    for task in ("window", "open", "hybrid"):
        peers = {f"{tool}, {way}": ms for tool in results for (kind, way), ms in results[tool].items() if kind == task}
        print(f"\n{task}, in ms a query; then how many times as long each peer takes")
        print(*(f"  {name:38} {ms:8.3f}" for name, ms in peers.items()), sep="\n")
        for way, own in ((way, ms) for (kind, way), ms in ours.items() if kind == task):
            print(f"  atlas, {way:32} {own:7.3f} ", *(f"{ms / own:7.1f}x" for ms in peers.values()))
    print()
    for name, recall in in_own_process(recalls, arguments.atlas, table).items():
        print(f"Open search returns {recall:.1%} of the exact top {K}: {name}")


if __name__ == "__main__":
    main()
