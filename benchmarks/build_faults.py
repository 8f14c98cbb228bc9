"""Builds that are disturbed and rerun must end in the same bytes as an undisturbed one.

    python benchmarks/build_faults.py kills [--count 20]     kill -9 at random moments, then a Ctrl-C
    python benchmarks/build_faults.py disk FOLDER            FOLDER is on a file system of about 20 MB, which this fills
    python benchmarks/build_faults.py dask                   a cluster on loopback that loses a worker
    sh benchmarks/build_slurm.sh                             starts a one-node SLURM and runs the `slurm` case

The input is the demo's compounds and their homologues, in six shards, with the demo's spectra as a library.
"""

import argparse
import csv
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

import atlas
from atlas.formats.spectra import read_spectra
from atlas.formats.tables import write_table
from atlas.store.manifest import read_manifest
from atlas.store.verify import verify_atlas

ATLAS = [sys.executable, "-c", "from atlas.cli.main import main; main()"]
EXAMPLES = Path(atlas.__file__).parent / "examples"
RECIPE = """
[[tiers]]
structures = ["compounds.smi"]
shard_rows = 50
[[libraries]]
spectra = ["library.parquet"]
[run.slurm]
memory_gb = 1.5
"""


class Trial:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        compounds, answers = (
            list(csv.DictReader((EXAMPLES / name).open())) for name in ("compounds.csv", "answers.csv")
        )
        lines = (f"{'C' * extra}{row['smiles']}\n" for row in compounds for extra in range(6))  # some are invalid
        (folder / "compounds.smi").write_text("".join(lines))
        spectra, labels = read_spectra(EXAMPLES / "spectra.mgf"), {row["molecule_id"]: row["smiles"] for row in answers}
        smiles = [labels[name] for name in spectra["molecule_id"].to_pylist()]
        write_table(spectra.drop_columns("smiles").append_column("smiles", [smiles]), folder / "library.parquet")
        (folder / "recipe.toml").write_text(RECIPE)
        began = time.monotonic()
        self.finish(self.start(folder / "undisturbed"))
        self.seconds = time.monotonic() - began

    def start(self, output: Path, *options: str, workers: int = 1) -> psutil.Popen:
        command = [
            *ATLAS,
            "build",
            "--recipe",
            self.folder / "recipe.toml",
            "-o",
            output,
            f"--workers={workers}",
            *options,
        ]
        return psutil.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
        )

    def finish(self, process: psutil.Popen) -> None:
        errors = process.communicate()[1]
        if process.returncode:
            sys.exit(errors)

    def compare(self, output: Path, story: str) -> None:
        expected, found = (
            {name: record for name, record in read_manifest(root).files.items() if "/" in name}
            for root in (self.folder / "undisturbed", output)
        )
        if expected != found or verify_atlas(output):
            sys.exit(f"{story}: DIFFERENT in {[name for name in expected if expected[name] != found.get(name)]}")
        print(f"{story}: all {len(found)} tables, indexes and model files are the same", flush=True)


def wait_for(condition: Callable[[], object], process: psutil.Popen) -> None:
    while not condition():
        if process.poll() is not None:
            sys.exit(f"The build ended before it could be disturbed. {process.communicate()[1]}")
        time.sleep(0.01)


def has_shard(output: Path) -> Callable[[], bool]:
    return lambda: any(output.glob("tiers/*/shard-*.parquet"))


def stage(output: Path) -> str:
    with suppress(OSError):
        return (output / ".atlas-build" / "progress.json").read_text()
    return "sealed" if (output / "manifest.json").exists() else "not begun"


def kills(trial: Trial, options: argparse.Namespace) -> None:
    """Every other kill takes the workers too; otherwise they are left to notice."""
    generator, killed = random.Random(0), 0
    for attempt in itertools.count():
        output = trial.folder / f"killed-{attempt}"
        process = trial.start(output)
        with suppress(psutil.TimeoutExpired):
            process.wait(moment := generator.uniform(0, trial.seconds))
            continue
        (os.killpg if killed % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        story = f"kill -9 at {moment:.1f} s, {stage(output)}"
        trial.finish(trial.start(output))
        trial.compare(output, story)
        if (killed := killed + 1) == options.count:
            break
    process = trial.start(output := trial.folder / "interrupted")
    wait_for(has_shard(output), process)
    os.killpg(process.pid, signal.SIGINT)
    print(process.communicate()[1].splitlines()[-1])
    trial.finish(trial.start(output))
    trial.compare(output, "Ctrl-C")


def disk(trial: Trial, options: argparse.Namespace) -> None:
    """Each rerun finds a little more room, so that the disk fills in one stage after another."""
    if psutil.disk_usage(str(options.folder)).total > 1e9:
        sys.exit(f"{options.folder} is on a large file system, which this would fill. Mount a small one.")
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        output, ballast = Path(scratch) / "atlas", Path(scratch) / "ballast"
        model_size = sum(path.stat().st_size for path in (trial.folder / "undisturbed" / "model").iterdir())
        size = psutil.disk_usage(scratch).free
        ballast.write_bytes(bytes(size))
        for failures, room in enumerate(itertools.chain([0], itertools.count(model_size + 60_000, 120_000))):  # noqa: B007
            os.truncate(ballast, size - room)
            process = trial.start(output)
            errors = process.communicate()[1]
            if not process.returncode:
                break
            if "No space left" not in errors or "Traceback" in errors:
                sys.exit(errors)
            print(f"full at {stage(output)}")
        trial.compare(output, f"{failures} full disks")


def dask(trial: Trial, _: argparse.Namespace) -> None:
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        process = trial.start(output := trial.folder / "dask", "--scheduler", cluster.scheduler_address)
        wait_for(has_shard(output), process)
        busiest = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
        story = f"Dask, a worker killed with {len(busiest.processing)} tasks in hand"
        os.kill(busiest.pid, signal.SIGKILL)
        trial.finish(process)
    trial.compare(output, story)


def slurm(trial: Trial, _: argparse.Namespace) -> None:
    process = trial.start(output := trial.folder / "slurm", "--executor", "slurm", workers=2)
    wait_for(has_shard(output), process)
    arrays = sorted(output.glob(".atlas-build/*/slurm/*_submission.sh"), key=lambda path: path.stat().st_mtime)
    job = f"{arrays[-1].name.split('_')[0]}_0"
    subprocess.run(["scancel", "--full", "--signal=KILL", job], check=True)
    story = f"SLURM, job {job} killed at {stage(output)}"
    trial.finish(process)
    trial.compare(output, story)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {function: commands.add_parser(function.__name__) for function in (kills, disk, dask, slurm)}
    for function, command in parsers.items():
        command.set_defaults(function=function)
    parsers[kills].add_argument("--count", type=int, default=20)
    parsers[disk].add_argument("folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.function(Trial(Path(scratch)), options)


if __name__ == "__main__":
    main()
