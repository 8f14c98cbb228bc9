"""Time the query commands as whole processes, on the spectra of `natural`.

python benchmarks/querying.py ATLAS --data DIR
"""

import argparse
import os
import tempfile
from pathlib import Path

from processes import ATLAS, measure


def time_commands(folder: Path, queries: Path, scratch: Path) -> None:
    rank = (ATLAS, "rank", folder, queries, "-o", scratch / "ranked.parquet", "--submission", scratch / "s.csv")
    search = (ATLAS, "search", folder, queries, "-o", scratch / "hits.parquet")
    print(f"{'rank --channels predicted':34}", measure(*rank, "--channels", "predicted", repeats=3))
    print(f"{'rank':34}", cost := measure(*rank, repeats=2), cost.output.splitlines()[-1])
    print(f"{'rank, first run':34}", measure(*rank, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "empty")}))
    print(f"{'search':34}", measure(*search, repeats=2))
    print(f"{'search --mode hybrid':34}", measure(*search, "--mode", "hybrid"))
    print(f"{'search --mode identity':34}", measure(*search, "--mode", "identity"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    test = arguments.data / "benchmarks" / "natural" / "test.parquet"
    with tempfile.TemporaryDirectory() as directory:
        time_commands(arguments.atlas, test, Path(directory))
