"""Time the query commands as whole processes, and the API's calls, and weigh the atlas.

python benchmarks/querying.py ATLAS --data DIR
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from processes import ATLAS, measure


def time_commands(folder: Path, queries: Path, scratch: Path) -> None:
    rank = (ATLAS, "rank", folder, queries, "-o", scratch / "ranked.parquet", "--submission", scratch / "s.csv")
    search = (ATLAS, "search", folder, queries, "-o", scratch / "hits.parquet")
    print(f"{'--help':34}", measure(ATLAS, "--help", repeats=5))
    print(f"{'rank --channels predicted':34}", measure(*rank, "--channels", "predicted", repeats=3))
    print(f"{'rank':34}", cost := measure(*rank, repeats=2), cost.output.splitlines()[-1])
    print(f"{'rank, first run':34}", measure(*rank, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "empty")}))
    print(f"{'search':34}", measure(*search, repeats=2))
    print(f"{'search --mode hybrid':34}", measure(*search, "--mode", "hybrid"))
    print(f"{'search --mode identity':34}", measure(*search, "--mode", "identity"))
    print(f"{'sql, a mass window':34}", measure(ATLAS, "sql", folder, "SELECT smiles FROM mass_window(302.0427, 10)"))


def time_calls(folder: Path, queries: Path) -> None:
    from atlas import Atlas, read_spectra

    logging.disable(logging.WARNING)
    print(f"{'Atlas.open':34} {milliseconds(lambda: Atlas.open(folder)):8.1f} ms")
    spectra = read_spectra(queries)
    keys = Atlas.open(folder).window(400, ppm=50_000, columns="inchikey14")[0].to_pylist()[:1000]
    print(f"{'':34} {'on disk':>11} {'in memory':>11}")
    atlases = Atlas.open(folder), Atlas.open(folder, in_memory=True)
    for name, call in {
        "window": lambda atlas: atlas.window(302.0427),
        "window by formula": lambda atlas: atlas.window(formula="C15H10O7"),
        "get, one key": lambda atlas: atlas.get(keys[0]),
        f"get, {len(keys):,} keys": lambda atlas: atlas.get(keys),
        "similar": lambda atlas: atlas.similar(keys[0]),
        "rank, one spectrum": lambda atlas: atlas.rank(spectra.slice(0, 1)),
        f"rank, {len(spectra):,} spectra, predicted": lambda atlas: atlas.rank(spectra, channels="predicted"),
        "search, one spectrum": lambda atlas: atlas.search(spectra.slice(0, 1)),
        "sql, a fragment in all spectra": lambda atlas: atlas.sql(
            "SELECT count(*) FROM spectra WHERE ion_type = '[M+H]+' AND has_fragment(mz, 153.0182)"
        ),
    }.items():
        print(f"{name:34}", *(f"{milliseconds(call, atlas):8.1f} ms" for atlas in atlases))

    manifest, count = atlases[0].store.manifest, len(atlases[0])
    sizes = {name: record.size for name, record in manifest.files.items() if name.startswith("tiers/")}
    tables = sum(size for name, size in sizes.items() if not name.endswith(".faiss"))
    print(f"{count:,} structures: {sum(sizes.values()) / count:.0f} bytes each, {tables / count:.0f} without indexes")


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    """The second of two calls, so that imports and loading do not count."""
    call(*arguments)
    start = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    test = arguments.data / "benchmarks" / "natural" / "test.parquet"
    with tempfile.TemporaryDirectory() as directory:
        time_commands(arguments.atlas, test, Path(directory))
    time_calls(arguments.atlas, test)
