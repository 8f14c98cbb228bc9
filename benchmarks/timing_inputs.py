"""Small, large and awkward inputs for `timings.py`, drawn from the data. None was used to tune the code."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from atlas.formats.spectrum_files import write_spectra

NOISE_PEAKS = 5000


def write_structures(data: Path, work: Path) -> None:
    pubchem = pd.read_parquet(data / "structures" / "pubchem_subset.parquet").sample(5000, random_state=0)
    natural = pd.read_parquet(data / "structures" / "natural_products.parquet").sample(frac=1, random_state=0)
    is_lipid = natural.smiles.str.count("C{12}") >= 2
    is_glycoside = (natural.smiles.str.count("O") >= 28) & ~natural.smiles.str.contains("N|c")
    sets = {"pubchem_100": pubchem[:100], "pubchem_5000": pubchem, "natural_1000": natural[:1000]}
    for name, rows in (sets | {"lipids": natural[is_lipid][:500], "glycosides": natural[is_glycoside][:500]}).items():
        rows.to_csv(work / f"{name}.csv", index=False)


def write_queries(data: Path, work: Path) -> None:
    library = pd.read_parquet(data / "library.parquet").sample(frac=1, random_state=0)
    library = library[library.num_peaks > 3].rename(columns={"normalized_smiles": "smiles"})
    library = library.rename(columns={"ms2_mzs": "mzs", "ms2_normalized_intensities": "intensities"})
    library["molecule_id"] = [f"m{number}" for number in range(len(library))]
    library = library[["molecule_id", "precursor_mz", "adduct", "mzs", "intensities", "smiles"]]
    random, dense = np.random.default_rng(0), library[:1000].copy()
    dense["mzs"] = [np.append(row.mzs, random.uniform(50, row.precursor_mz, NOISE_PEAKS)) for row in dense.itertuples()]
    dense["intensities"] = [np.append(heights, random.exponential(0.002, NOISE_PEAKS)) for heights in dense.intensities]
    sets = {f"spectra_{count}": library[:count] for count in (1, 200, 1000, 20_000)}
    sets |= {"dense": dense, "no_adduct": library[:1000].drop(columns="adduct")}
    for name, rows in sets.items():
        write_spectra(pa.Table.from_pandas(rows, preserve_index=False).to_batches(), work / f"{name}.mgf")
        rows[["molecule_id", "smiles"]].to_csv(work / f"{name}.answers.csv", index=False)

    strangers = pd.read_csv(work / "pubchem_5000.csv").smiles[:1000].to_numpy().reshape(200, -1).tolist()
    lists = pd.DataFrame({"molecule_id": library.molecule_id[:200], "smiles": strangers})
    lists.explode("smiles").to_csv(work / "candidates.csv", index=False)
    library[:200].assign(fold="test").to_parquet(work / "task.parquet")
    task = {answer: [answer, *others] for answer, others in zip(library.smiles, strangers, strict=False)}
    (work / "task.json").write_text(json.dumps(task))


if __name__ == "__main__":
    write_structures(*map(Path, sys.argv[1:]))
    write_queries(*map(Path, sys.argv[1:]))
