"""Time `rank` on a SYNTHETIC atlas ten times as large as a real one, and on one window of 30,000 candidates.

python benchmarks/scaling.py ATLAS --data DIR
"""

import argparse
import sys
import tempfile
from pathlib import Path

from processes import ATLAS, measure

# Writes the [M+H]+ query nearest m/z 400, and prints the ppm that gives it 30,000 candidates.
_WIDE_WINDOW = """
import sys, numpy as np, pyarrow.compute as pc, pyarrow.parquet as pq
from atlas import Atlas
test = pq.read_table(sys.argv[2]).filter(pc.field("adduct") == "[M+H]+")
query = test.slice(np.abs(test["precursor_mz"].to_numpy() - 400).argmin(), 1)
pq.write_table(query, sys.argv[3])
mass = query["precursor_mz"][0].as_py() - 1.007276
masses = Atlas.open(sys.argv[1]).store.structures.read_all(["search_mass"])[0].to_numpy()
print(np.sort(np.abs(masses / mass - 1))[min(30_000, len(masses) - 1)] * 1e6)
"""


def time_rank(label: str, folder: Path, queries: Path, scratch: Path, *options: object) -> None:
    for channels in ("predicted", "default"):
        cost = measure(
            ATLAS, "rank", folder, queries, "-o", scratch / "ranked.parquet", "--channels", channels, *options
        )
        print(f"{label:28} {channels:10}", cost, cost.output.splitlines()[-1], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    test, times = arguments.data / "benchmarks" / "natural" / "test.parquet", arguments.times
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        large, one = scratch / "synthetic", scratch / "one.parquet"
        time_rank("real", arguments.atlas, test, scratch)
        measure(
            sys.executable, Path(__file__).with_name("synthetic_atlas.py"), arguments.atlas, large, "--times", times
        )
        time_rank(f"synthetic, {times} times", large, test, scratch)
        ppm = measure(sys.executable, "-c", _WIDE_WINDOW, large, test, one).output
        time_rank("synthetic, one 10 ppm window", large, one, scratch)
        time_rank("synthetic, one wide window", large, one, scratch, "--ppm", ppm)
