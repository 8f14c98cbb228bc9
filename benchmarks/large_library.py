"""Add a SYNTHETIC library of the competition's size to a copy of an atlas, and rank with it.

python benchmarks/large_library.py ATLAS --data DATA [--spectra 2500000]

Its spectra are the atlas's predictions with other heights and noise peaks, so they show cost and not accuracy. Every
structure comes in three ion types, and comes back far apart in the file, as it does from several sources.
"""

import argparse
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path

from processes import ATLAS, measure

NOISE_PEAKS = 60
STRUCTURES_AT_ONCE = 4096


def simulate(folder, spectra):
    import numpy as np
    import pyarrow as pa

    from atlas.chem.adducts import parse_adduct
    from atlas.spectra.merging import merge_spectra
    from atlas.spectra.peaks import Peaks, offsets_from_counts, owners
    from atlas.store.reader import Store
    from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns

    store, random = Store.open(folder), np.random.default_rng(0)
    columns = {ion_type: spectrum_columns(OWN_PREDICTOR, ion_type) for ion_type in store.manifest.ion_types}
    table = store.structures.read_all(["smiles", "search_mass", *(name for pair in columns.values() for name in pair)])
    table = table.take(random.permutation(len(table))[: spectra // 9]).combine_chunks()
    for start in count(0, STRUCTURES_AT_ONCE):
        rows = table.take(np.arange(start, start + STRUCTURES_AT_ONCE) % len(table))
        for ion_type, names in columns.items():
            precursors, size = parse_adduct(ion_type).mz(rows["search_mass"].to_numpy()), len(rows)
            peaks = Peaks.from_arrow(*rows.select(names).columns)
            noisy = np.repeat(np.arange(size), NOISE_PEAKS)
            mz = np.append(peaks.mz, random.uniform(0.1, 1, len(noisy)) * precursors[noisy])
            heights = peaks.intensity**2 * random.lognormal(0, 0.7, len(peaks.mz))
            heights = np.append(heights, random.exponential(0.002, len(noisy)))
            spectrum = np.append(owners(peaks.offsets), noisy)
            order, offsets = np.argsort(spectrum, kind="stable"), offsets_from_counts(np.bincount(spectrum))
            unsorted = Peaks(mz[order].astype(np.float32), heights[order].astype(np.float32), offsets)
            mzs, intensities = merge_spectra(unsorted, np.arange(size + 1), top=200).to_arrow()
            labels = {"normalized_smiles": rows["smiles"], "adduct": [ion_type] * size, "precursor_mz": precursors}
            yield pa.table(labels | {"ms2_mzs": mzs, "ms2_normalized_intensities": intensities}).slice(0, spectra)
            if (spectra := spectra - size) <= 0:
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("atlas", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--spectra", type=int, default=2_500_000)
    parser.add_argument("--write", type=Path, help="only write the library, to this Parquet file")
    options = parser.parse_args()
    if options.write:
        from atlas.formats.tables import write_batches

        return write_batches(simulate(options.atlas, options.spectra), options.write)
    test = options.data / "benchmarks" / "natural" / "test.parquet"
    with tempfile.TemporaryDirectory() as scratch:
        library, atlas = Path(scratch) / "train.parquet", shutil.copytree(options.atlas, Path(scratch) / "atlas")
        measure(sys.executable, *sys.argv, "--write", library)
        cost = measure(ATLAS, "add", atlas, "--library", library)
        print(cost.output, f"add, {library.stat().st_size / 1e9:.1f} GB: {cost}", sep="\n", flush=True)
        for extra in ((), ("--ppm", 300)):
            cost = measure(ATLAS, "rank", atlas, test, "-o", Path(scratch) / "ranked.parquet", *extra)
            print("rank", *extra, cost, cost.output.splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
