"""What a build costs: processor time a row, peak memory, bytes a structure, and the account of its rows.

    python benchmarks/build.py natural --data DIR -o ATLAS [--model DIR] [--workers 2]
    python benchmarks/build.py workers --data DIR [--model DIR]
    python benchmarks/build.py scale [--rows 300000 3000000]

Each runs the `atlas` command as a whole process, with its start-up. Memory is that of all its processes together.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet as pq

from atlas.store.manifest import read_manifest

ATLAS = [sys.executable, "-c", "from atlas.cli.main import main; main()"]
CORES = ("c1c({})c({})c({})c({})c1", "C1C({})C({})C({})C({})O1", "c1c({})c({})c({})c({})n1", "C1C({})C({})C({})C1({})")
GROUPS = (
    "[H] C O N F Cl Br CC OC NC CO CN C=C C#N C=O SC CCC OCC CCO COC C(C)C N(C)C C(=O)O C(C)=O C(N)=O CF CCl CS C#C "
    "CCN NO OCF CC#N CC=C CCF I CBr S OCl NCC CNC CSC SCC C(F)F"
)


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    memory_gb: float

    def per_row(self, rows: int) -> str:
        return (
            f"{1000 * self.cpu_s / rows:.2f} core-ms a row ({self.cpu_s:,.0f} core-s, {self.wall_s:,.0f} s elapsed), "
            f"peak memory {self.memory_gb:.2f} GB"
        )


def measure(*arguments: object) -> Cost:
    """A worker that has exited counts once its parent has waited for it, which `atlas` does before it ends."""
    before, began, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = psutil.Popen([*ATLAS, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        sys.exit(process.returncode)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(cpu_s, time.perf_counter() - began, peak / 1e9)


def report(atlas: Path, cost: Cost, position: int = 0) -> None:
    manifest = read_manifest(atlas)
    part = manifest.parts[position]
    counts = part.accounting
    sizes = {name: record.size for name, record in manifest.files.items() if name.startswith(part.folder)}
    tables = sum(size for name, size in sizes.items() if name.endswith(".parquet"))
    print(f"{part.folder}: {counts.rows_in:,} rows in", end=" = ")
    print(f"{counts.kept:,} kept + {counts.merged:,} merged + {counts.rejected:,} rejected")
    print(f"  {cost.per_row(counts.rows_in)}")
    print(f"  {sum(sizes.values()) / part.rows:,.0f} bytes a stored row, {tables / part.rows:,.0f} without indexes")
    print(f"  the whole folder: {sum(record.size for record in manifest.files.values()) / 1e6:,.1f} MB", flush=True)


def natural(options: argparse.Namespace, model: list[object]) -> None:
    """The atlas stays, for the other benchmarks. The library is added, and measured, in a step of its own."""
    if options.output.exists():
        sys.exit(f"{options.output} exists, and a resumed build would not show the whole cost.")
    structures = options.structures or options.data / "structures" / "natural_products.parquet"
    workers = ["--workers", options.workers]
    report(options.output, measure("build", structures, "-o", options.output, *model, *workers))
    report(options.output, measure("add", options.output, "--library", options.data / "library.parquet", *workers), -1)


def workers(options: argparse.Namespace, model: list[object]) -> None:
    """On a random subset, in as many shards as the whole set has."""
    table = pq.read_table(options.data / "structures" / "natural_products.parquet")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pq.write_table(
            table.take(np.random.default_rng(0).permutation(len(table))[: options.rows]), folder / "subset.parquet"
        )
        (folder / "recipe.toml").write_text(f"[[tiers]]\nshard_rows = {options.rows // 16}\n")
        command = ["build", folder / "subset.parquet", "--recipe", folder / "recipe.toml", *model]
        one, two = (measure(*command, "-o", folder / str(count), "--workers", count) for count in (1, 2))
    print(f"one worker:  {one.per_row(options.rows)}\ntwo workers: {two.per_row(options.rows)}")
    print(f"two workers are {one.wall_s / two.wall_s:.2f} times as fast on {options.rows:,} rows")


def scale(options: argparse.Namespace, model: list[object]) -> None:
    """Everything but prediction, on synthetic small molecules: four substituents drawn at random on a ring."""
    groups = np.array(GROUPS.split())
    for rows in options.rows:
        random = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as scratch:
            source, atlas = Path(scratch) / "synthetic.smi", Path(scratch) / "atlas"
            with source.open("w") as file:
                for start in range(0, rows, 100_000):
                    size = min(100_000, rows - start)
                    drawn = zip(random.choice(CORES, size), random.choice(groups, (size, 4)).tolist(), strict=True)
                    file.writelines(f"{core.format(*four)}\tS{start + n}\n" for n, (core, four) in enumerate(drawn))
            report(atlas, measure("build", source, "-o", atlas, "--no-predict", "--workers", options.workers, *model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {function: commands.add_parser(function.__name__) for function in (natural, workers, scale)}
    for function, command in parsers.items():
        command.set_defaults(function=function)
        command.add_argument("--model", type=Path)
        if function is not scale:
            command.add_argument("--data", type=Path, required=True)
        if function is not workers:
            command.add_argument("--workers", type=int, default=2)
    parsers[natural].add_argument("-o", "--output", type=Path, required=True)
    parsers[natural].add_argument("--structures", type=Path, help="in place of the natural products")
    parsers[workers].add_argument("--rows", type=int, default=20_000)
    parsers[scale].add_argument("--rows", type=int, nargs="+", default=[300_000, 3_000_000])
    options = parser.parse_args()
    options.function(options, ["--model", options.model] if options.model else [])


if __name__ == "__main__":
    main()
