"""`atlas train` on ten copies of the library with no id columns: killed once, run again, with its peak memory.

python benchmarks/training_scale.py --data DIR
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from safetensors import safe_open


def position(model):
    """The epoch and batch of the checkpoint, if there is one."""
    for path in model.glob("*/*/checkpoint-0.safetensors"):
        with safe_open(path, "np") as file:
            return file.get_tensor("position").tolist()
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    library = pq.read_table(parser.parse_args().data / "library.parquet").drop_columns(["accession", "license"])
    with tempfile.TemporaryDirectory() as folder:
        spectra, model = Path(folder) / "train.parquet", Path(folder) / "model"
        with pq.ParquetWriter(spectra, library.schema) as writer:
            for _ in range(10):
                writer.write_table(library)
        command = [Path(sys.executable).with_name("atlas"), "train", spectra, "-o", model, "--epochs=1", "--networks=1"]
        with subprocess.Popen(command) as first:
            while first.poll() is None and not position(model):
                time.sleep(1)
            first.kill()
        print(f"Killed at epoch and batch {position(model)}.", flush=True)
        subprocess.run(command, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{10 * len(library):,} spectra: {usage.ru_maxrss / 1e6:.1f} GB at most, {usage.ru_utime:.0f} s of CPU.")
