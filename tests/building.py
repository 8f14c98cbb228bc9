"""Helpers for tests that build atlases."""

import os
import subprocess
import sys
import textwrap
import time

import pyarrow.parquet as pq

from atlas.store.manifest import read_manifest

# A shell's background jobs, and so their children, start with Ctrl-C ignored.
_HEEDING_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
ATLAS = [sys.executable, "-c", f"{_HEEDING_CTRL_C}; from atlas.cli.main import main; main()"]


def write_compounds(path, rows):
    path.write_text("id,smiles\n" + "".join(f"{name},{smiles}\n" for name, smiles in rows))
    return path


def esters(count):
    """Distinct compounds in isomer families."""
    return [(f"E{n}", "C" * (n % 12 + 1) + "OC(=O)" + "C" * (n // 12 + 1)) for n in range(count)]


def stored(root, table="shard-*"):
    """The rows of all tiers, as any Parquet reader sees them."""
    return [row for path in sorted(root.glob(f"tiers/*/{table}.parquet")) for row in pq.read_table(path).to_pylist()]


def table_hashes(root):
    return {name: record.sha256 for name, record in read_manifest(root).files.items() if "/" in name}


def snapshot(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def flip_byte(path, position=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if position is None else position] ^= 0x10
    path.write_bytes(content)


def start(*arguments, **options):
    return subprocess.Popen(
        [*ATLAS, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def environment_with(folder, code):
    """An environment in which every Python process first runs the code."""
    (folder / "sitecustomize.py").write_text(textwrap.dedent(code))
    return os.environ | {"PYTHONPATH": str(folder)}


def wait_for(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found
