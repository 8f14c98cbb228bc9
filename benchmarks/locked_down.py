"""Run the query commands as `nobody`, with no home and nothing writable but the output, on Kaggle's libraries.

sudo python benchmarks/locked_down.py ATLAS --data DIR --python PYTHON_3_12

It makes an environment with neither RDKit nor torch, which needs a package index, and compares the ranking with this
environment's. `nobody` must be able to run the given Python.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from processes import ATLAS, measure

KAGGLE = ("numpy==2.0.*", "numba==0.60.*", "pyarrow==24.*", "duckdb==1.3.*", "pydantic", "rich", "safetensors", "typer")

_CONFINED = """
import importlib.util, os, sys, tempfile, numba, numpy, pyarrow, duckdb
assert os.getuid() and not any(map(importlib.util.find_spec, ("rdkit", "torch")))
assert not any(os.access(path, os.W_OK) for path in (os.path.expanduser("~"), ".", sys.prefix, sys.argv[1]))
print("Python", sys.version.split()[0], *(f"{m.__name__} {m.__version__}" for m in (numpy, numba, pyarrow, duckdb)))
"""
_STOCK_CLIENT = """
import sys, duckdb
client = duckdb.connect(sys.argv[1] + "/catalogue.duckdb", read_only=True)
for view in ("structures", "spectra", "peaks", "library", "shared", "rejected"):
    client.execute(f"FROM {view} LIMIT 1").fetchall()
print("rows:", *(len(client.execute(query).fetchall()) for query in sys.argv[2:]))
"""
_COMPARE = """
import sys, numpy as np, pyarrow.parquet as pq
keys = [("molecule_id", "ascending"), ("smiles", "ascending")]
here, there = (pq.read_table(path).sort_by(keys) for path in sys.argv[1:])
assert here["smiles"] == there["smiles"]
moved = np.count_nonzero(here["rank"].fill_null(0).to_numpy() != there["rank"].fill_null(0).to_numpy())
gap = np.nanmax(np.abs(here["score"].to_numpy() - there["score"].to_numpy()))
print(f"{moved} of {len(here):,} ranks differ; scores differ by at most {gap:.1e}")
"""


def check(atlas: Path, test: Path, python: str, scratch: Path) -> None:
    staged, environment, output = scratch / "read only, moved", scratch / "environment", scratch / "output"
    measure(ATLAS, "stage", atlas, "-o", staged, "--dataset", "nobody/locked-down", "--no-download")
    folder, queries = staged / "atlas", shutil.copy(test, scratch)
    measure(python, "-m", "venv", environment)
    measure(environment / "bin" / "pip", "install", "--quiet", *KAGGLE, "faiss-cpu")
    measure(environment / "bin" / "pip", "install", "--no-index", "--no-deps", *staged.glob("wheels/*.whl"))
    measure("chmod", "-R", "a+rX,go-w", scratch)
    output.mkdir()
    shutil.chown(output, "nobody")

    def confined(label: str, program: str, *arguments: object) -> None:
        limits = {"user": "nobody", "group": 65534, "extra_groups": [], "env": {"HOME": "/nonexistent"}, "cwd": "/"}
        cost = measure(environment / "bin" / program, *arguments, **limits)
        print(f"{label:24}", cost, cost.output.splitlines()[-1], flush=True)

    examples = [path.read_text() for path in sorted((Path(__file__).parents[1] / "query").glob("*.sql"))]
    confined("environment", "python", "-c", _CONFINED, folder)
    confined("rank, compiling", "atlas", "rank", folder, queries, "-o", output / "ranked.parquet")
    confined("search, compiling", "atlas", "search", folder, queries, "-o", output / "hits.parquet")
    confined("sql", "atlas", "sql", folder, "SELECT count(*) FROM structures")
    confined("a stock DuckDB client", "python", "-c", _STOCK_CLIENT, folder, *examples)
    measure(ATLAS, "rank", atlas, queries, "-o", scratch / "ranked.parquet")
    print(measure(sys.executable, "-c", _COMPARE, scratch / "ranked.parquet", output / "ranked.parquet").output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--python", default="python3.12")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        check(
            arguments.atlas,
            arguments.data / "benchmarks" / "natural" / "test.parquet",
            arguments.python,
            Path(directory),
        )
