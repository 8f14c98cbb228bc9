"""Fit the bundled stacker on laboratories that no model saw, and compare ways to fuse on the same queries.

    python benchmarks/fusion_folds.py --data DATA --natural ATLAS --work WORK

It writes WORK/fusion.safetensors and WORK/likelihood_ratios.csv. Each stage is kept in WORK, and not done twice.

Whole laboratories are held out, since that is where a user stands: the models and the library know some of the
laboratory's molecules, and many of their isomers, but none of its spectra. Each molecule is also asked of a library
that has its laboratory's other spectra, as it is for a user who adds standards of their own.
"""

import argparse
import hashlib
import subprocess
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fusion_comparison import compare
from processes import ATLAS
from safetensors.numpy import load_file, save_file

from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.formats.spectra import iter_spectra
from atlas.formats.tables import write_table
from atlas.models.evidence import CHANNELS, Evidence
from atlas.models.folder import CARD, FUSION_WEIGHTS
from atlas.models.stacker import Stacker
from atlas.query.options import RankOptions
from atlas.store.reader import Store
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.training.calibration import RATIOS_FILE, likelihood_ratios
from atlas.training.calibration_queries import Query, draw_queries
from atlas.training.stacker import fit_stacker
from atlas.training.stacker_examples import Examples, collect_examples

ISOLATING = ("gnps_lichen", "gnps_miadb", "gnps_wolfender")  # collections of compounds that chemists isolated
HELD_OUT = (
    *ISOLATING,
    "gnps",
    "AAFC",
    "Antwerp_Univ",
    "Athens_Univ",
    "BGC_Munich",
    "EPA",
    "IPB_Halle",
    "Washington_State_Univ",
)
TIERS = ("natural_products", "pubchem_subset")
EPOCHS = 10
MOST_OTHER_QUERIES = 800  # of molecules that are no natural products, to keep the second tier small


def describe_library(data: Path) -> pd.DataFrame:
    """A row for each spectrum, with its molecule and laboratory, and whether both sides have a copy of a spectrum."""
    frame = pd.read_parquet(data / "library.parquet")
    keys = {}
    for smiles in frame.normalized_smiles.unique():
        try:
            keys[smiles] = standardise(smiles).inchikey14
        except RejectedStructure:
            keys[smiles] = smiles
    frame["key"] = frame.normalized_smiles.map(keys)
    frame["lab"] = frame.accession.str.split("-").str[1].where(frame.ingest_lib == "massbank", frame.ingest_lib)
    frame["held_out"] = frame.lab.isin(HELD_OUT)
    measurement = [
        hashlib.md5(np.sort(mz[np.argsort(-heights)[:5]]).round(3).tobytes()).digest()
        for mz, heights in zip(frame.ms2_mzs, frame.ms2_normalized_intensities, strict=True)
    ]
    sides = frame.groupby([frame.key, pd.Series(measurement)]).held_out.transform("nunique")
    return frame.assign(copied=((sides > 1) & (frame.num_peaks > 2)).groupby(frame.key).transform("any"))


def make_queries(data: Path, frame: pd.DataFrame, natural: Store) -> list[list[Query]]:
    """Each molecule of the held-out laboratories once: those that are natural products, and some of the others."""
    spectra = pa.Table.from_batches(iter_spectra(data / "library.parquet"))
    spectra = spectra.filter((frame.held_out & ~frame.copied).to_numpy())
    drawn = {query.inchikey14: query for query in draw_queries(spectra, np.random.default_rng(0), Counter())}
    is_natural = np.isin(np.arange(len(drawn)), natural.find(drawn)[0])
    sides = ([query for query, flag in zip(drawn.values(), is_natural, strict=True) if flag == side] for side in (1, 0))
    return [next(sides), next(sides)[:MOST_OTHER_QUERIES]]


def build(arguments: argparse.Namespace, frame: pd.DataFrame, queries: list[list[Query]]) -> Store:
    data, work = arguments.data, arguments.work
    if (work / "atlas" / "manifest.json").exists():
        return Store.open(work / "atlas")
    files = [data / "structures" / f"{tier}.parquet" for tier in TIERS]
    if not (work / "library.parquet").exists():
        pq.write_table(
            pq.read_table(data / "library.parquet").filter((~frame.held_out).to_numpy()), work / "library.parquet"
        )
    if not (work / "model" / CARD).exists():
        settings = ["--validation=0", f"--epochs={EPOCHS}", "--networks=1", *(f"--decoys={file}" for file in files)]
        subprocess.run([ATLAS, "train", work / "library.parquet", "-o", work / "model", *settings], check=True)
    near = [work / f"near_{tier}.parquet" for tier in TIERS]
    asked = [pa.concat_tables(query.spectra for query in own) for own in queries]
    for path, spectra in zip(near, asked, strict=True):
        pq.write_table(spectra.select(["precursor_mz", "adduct", "mzs", "intensities"]), path)
    unasked = ~np.isin(np.arange(len(frame)), pa.concat_tables(asked)["row"])
    pq.write_table(pq.read_table(data / "library.parquet").filter(unasked), work / "unasked.parquet")
    recipe = {
        "model": work / "model",
        "tiers": [
            {"name": TIERS[0], "structures": [files[0]], "near": near, "indexes": False},
            {"name": TIERS[1], "structures": [files[1]], "near": near[1:], "indexes": False},
        ],
        "libraries": [
            {"name": "others", "spectra": [work / "library.parquet"], "indexes": False},
            {"name": "own", "spectra": [work / "unasked.parquet"], "indexes": False},
        ],
        "run": {"workers": arguments.workers},
    }
    build_atlas(work / "atlas", Recipe.model_validate(recipe))
    return Store.open(work / "atlas")


def collect(store: Store, frame: pd.DataFrame, queries: list[list[Query]]) -> Iterator[Examples]:
    """Each query among the tier that holds its answer, so that no answer stands out as a stranger in its pool."""
    trained_on = set(frame.key[~frame.held_out])
    isolated = set(frame.key) - set(frame.key[~frame.lab.isin(ISOLATING)])
    for tier, tier_queries in zip(TIERS, queries, strict=True):
        # The library, the tiers, whether the models saw the molecule, and whether the library shows it.
        runs = [(name, [tier], known, known) for name in ("others", "own") for known in (False, True)]
        runs += [("own", [tier], False, True)]
        runs += [("others", TIERS, False, False)] * (tier != TIERS[0])
        for (name, tiers, known, shown), rare in product(runs, (False, True)):
            chosen = [
                q for q in tier_queries if (q.inchikey14 in trained_on, q.inchikey14 in isolated) == (known, rare)
            ]
            if not chosen:
                continue
            libraries = [library for library in store.manifest.libraries if library.name == name]
            view = Store(store.root, store.manifest.model_copy(update={"libraries": libraries}))
            channels = [
                channel for channel in CHANNELS if channel != "fragments" or (name, len(tiers)) == ("others", 1)
            ]
            marks = {"own_lab": name == "own", "both_tiers": len(tiers) > 1, "isolated": rare}
            for examples in collect_examples(view, chosen, channels, RankOptions(tiers=tiers), hide=not shown):
                examples.facts.update({fact: np.full(examples.evidence.size, mark) for fact, mark in marks.items()})
                yield examples.select(examples.facts["seen"] <= known)  # a tautomer may have been trained on


def save_examples(examples: Examples, path: Path) -> None:
    evidence = examples.evidence
    groups = {"features": evidence.features, "covariates": evidence.covariates, "facts": examples.facts}
    arrays = {f"{kind}/{name}": values for kind, group in groups.items() for name, values in group.items()}
    save_file(
        arrays
        | {
            "formulas": evidence.formulas,
            "seen": evidence.seen,
            "offsets": evidence.offsets,
            "answers": examples.is_answer,
        },
        path,
    )


def load_examples(path: Path) -> Examples:
    arrays = load_file(path)

    def group(kind: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: arrays[name] for name in sorted(arrays) if name.startswith(f"{kind}/")}

    evidence = Evidence(group("features"), arrays["formulas"], arrays["seen"], arrays["offsets"], group("covariates"))
    return Examples(evidence, arrays["answers"], group("facts"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--natural", type=Path, required=True, help="an atlas of the natural products")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)

    if not (work / "examples.safetensors").exists():
        frame = describe_library(arguments.data)
        queries = make_queries(arguments.data, frame, Store.open(arguments.natural))
        parts = collect(build(arguments, frame, queries), frame, queries)
        save_examples(Examples.concatenate(list(parts)), work / "examples.safetensors")

    examples = load_examples(work / "examples.safetensors")
    fitting = examples.select(~examples.facts["both_tiers"])
    fit_stacker(fitting, Stacker({})).save(work / FUSION_WEIGHTS)
    strangers = fitting.select(~fitting.facts["own_lab"] & ~fitting.facts["in_library"])
    write_table(likelihood_ratios(strangers), work / RATIOS_FILE)
    compare(examples)


if __name__ == "__main__":
    main()
