"""Time the MGF and MSP readers beside matchms on one thread, and measure their memory on a large file.

python benchmarks/reading.py --data DIR
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from atlas.formats.spectra import iter_spectra, read_spectra
from atlas.formats.spectrum_files import write_spectra

# Runs in a process of its own. Linux's VmHWM, unlike ru_maxrss, does not inherit the parent's peak.
_STREAM = """
import pathlib, re, sys, time
from atlas.formats.spectra import iter_spectra
start = time.process_time()
count = sum(map(len, iter_spectra(sys.argv[1])))
status = pathlib.Path("/proc/self/status").read_text()
print(count, time.process_time() - start, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def best_cpu_seconds(count_peaks: Callable[[], int], repeats: int) -> tuple[float, int]:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        peaks = count_peaks()
        seconds.append(time.process_time() - start)
    return min(seconds), peaks


def our_peaks(path: Path) -> int:
    return sum(len(batch["mzs"].flatten()) for batch in iter_spectra(path))


def matchms_peaks(path: Path, *, harmonise: bool) -> int:
    from matchms.importing import load_from_mgf, load_from_msp

    logging.getLogger("matchms").setLevel(logging.ERROR)
    load = load_from_mgf if path.suffix == ".mgf" else load_from_msp
    return sum(len(spectrum.peaks) for spectrum in load(str(path), metadata_harmonization=harmonise))


def compare(path: Path, spectra: int) -> None:
    ours, peaks = best_cpu_seconds(partial(our_peaks, path), 3)
    print(f"{path.suffix[1:].upper()}: {spectra:,} spectra, {peaks:,} peaks, {path.stat().st_size / 1e6:.1f} MB")
    print(f"  {'atlas':<34}{spectra / ours:>10,.0f} spectra/s")
    for label, harmonise in (("matchms, defaults", True), ("matchms, without harmonising", False)):
        theirs, their_peaks = best_cpu_seconds(partial(matchms_peaks, path, harmonise=harmonise), 2)
        if their_peaks != peaks:
            sys.exit(f"The readers disagree: {peaks} against {their_peaks} peaks.")
        print(f"  {label:<34}{spectra / theirs:>10,.0f} spectra/s   atlas is {theirs / ours:.1f} times as fast")


def stream(sample: Path, gigabytes: float) -> None:
    """Peak memory over a tenth of the size and over all of it, with the sample repeated."""
    large, contents = sample.with_stem("large"), sample.read_bytes()
    with large.open("wb") as file:
        for size in (gigabytes * 1e8, gigabytes * 1e9):
            while file.tell() < size:
                file.write(contents)
            file.flush()
            command = [sys.executable, "-c", _STREAM, str(large)]
            printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            count, seconds, kilobytes = map(float, printed.split())
            print(
                f"  streaming {file.tell() / 1e9:.2f} GB: {count:,.0f} spectra in {seconds:.1f} s, "
                f"peak memory {kilobytes / 1024:.0f} MB"
            )
    large.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with library.parquet")
    parser.add_argument("--spectra", type=int, default=10_000, help="how many to draw from the library")
    parser.add_argument("--gigabytes", type=float, default=1.05, help="the size of the large file; 0 for none")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    library = read_spectra(options.data / "library.parquet")
    chosen = library.take(np.random.default_rng(0).permutation(len(library))[: options.spectra])
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder) / "sample.mgf", Path(folder) / "sample.msp"):
            compare(path, write_spectra(chosen.to_batches(), path))
            if options.gigabytes:
                stream(path, options.gigabytes)


if __name__ == "__main__":
    main()
