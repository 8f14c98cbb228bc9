"""Spectrum-to-spectrum search on the `search` and `cross-energy` splits, beside ms-entropy's Flash search.

    python benchmarks/library_search.py --data DATA

Both sides get the same queries and library spectra, and list the best 25 distinct compounds. No model takes part.
"""

import argparse
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from ms_entropy import FlashEntropySearch

from atlas import Atlas, read_spectra
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.evaluate.metrics import CUTOFF, paired_bootstrap
from atlas.evaluate.rankings import judge
from atlas.evaluate.split_folder import write_split
from atlas.evaluate.splits import SEARCH_KINDS, STRICT_ADDUCTS
from atlas.spectra.windows import DEFAULT_PPM
from atlas.structures.standardise import standardise

MODES = ("identity", "open")
FLASH_TOLERANCE_DA = 0.02  # its default
MOST_HITS = 2000  # single spectra, enough for 25 compounds


def peak_array(spectrum):
    return np.column_stack([spectrum["mzs"], spectrum["intensities"]]).astype(np.float32)


def flash_hits(library, queries):
    """The hits of each mode, with ms-entropy's own cleaning. A compound scores as its best spectrum."""
    stored = {smiles: standardise(smiles).smiles for smiles in library["smiles"].unique().to_pylist()}
    search = FlashEntropySearch()
    entries = search.build_index(
        [
            {
                "smiles": stored[spectrum["smiles"]],
                "precursor_mz": spectrum["precursor_mz"],
                "peaks": peak_array(spectrum),
            }
            for spectrum in library.to_pylist()
        ]
    )
    smiles = np.array([entry["smiles"] for entry in entries], object)
    hits = {mode: [] for mode in MODES}
    for query in queries.to_pylist():
        found = search.search(
            precursor_mz=query["precursor_mz"],
            peaks=peak_array(query),
            ms1_tolerance_in_da=query["precursor_mz"] * DEFAULT_PPM * 1e-6,
            ms2_tolerance_in_da=FLASH_TOLERANCE_DA,
            method=set(MODES),
        )
        for mode in MODES:
            scores = found[f"{mode}_search"]
            best = np.flatnonzero(scores > 0)
            best = best[np.argsort(-scores[best])[:MOST_HITS]]
            best = best[~pd.Index(smiles[best]).duplicated()][:CUTOFF]
            hits[mode] += [(query["spectrum_id"], smiles[row], scores[row]) for row in best]
    return {mode: pd.DataFrame(rows, columns=["spectrum_id", "smiles", "score"]) for mode, rows in hits.items()}


def compare(spectra, kind, folder):
    write_split(spectra, folder / "split", kind=kind)
    libraries = {polarity: folder / "split" / f"{polarity}_library.fold.json" for polarity in STRICT_ADDUCTS}
    # An atlas needs a tier of structures, though a library search reads none.
    recipe = Recipe.of(str(files("atlas") / "examples" / "compounds.csv"), library=list(libraries.values()), workers=1)
    build_atlas(folder / "atlas", recipe)
    atlas = Atlas.open(folder / "atlas")
    for polarity, library in libraries.items():
        queries = read_spectra(folder / "split" / f"{polarity}_test_queries.fold.json")
        answers = folder / "split" / f"{polarity}_test_queries.answers.csv"
        for mode, flash in flash_hits(read_spectra(library), queries).items():
            hits = atlas.search(queries, against="library", mode=mode, k=CUTOFF)
            ours, theirs = (judge(table, answers).outcomes.headline_values() for table in (hits, flash))
            cells = [f"{side[name].mean():.3f}" for name in ("rank_at_1", "mrr") for side in (ours, theirs)]
            gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(*paired_bootstrap(ours["mrr"], theirs["mrr"]))
            print("|", " | ".join([kind, polarity, str(len(queries)), mode, *cells, gain]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds library.parquet")
    arguments = parser.parse_args()
    print("| Split | Polarity | Queries | Mode | Rank@1 | ms-entropy | MRR@25 | ms-entropy | Difference in MRR (95%) |")
    print("|---" * 9 + "|")
    for kind in SEARCH_KINDS:
        with tempfile.TemporaryDirectory() as folder:
            compare(arguments.data / "library.parquet", kind, Path(folder))


if __name__ == "__main__":
    main()
