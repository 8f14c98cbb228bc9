"""Fit the bundled stacker on library molecules that no model saw, and compare ways to fuse on the same queries.

    atlas train DATA/library.parquet -o FOLD_MODEL --validation 0.2 --decoys ...
    python benchmarks/fusion_folds.py --data DATA --model FOLD_MODEL --work WORK

It writes WORK/fusion.safetensors and WORK/likelihood_ratios.csv. Each stage is kept in WORK, and not done twice.

A laboratory's compounds resemble each other, and so do its spectra, which flatters the fingerprint and analog
channels. So each query is also asked of a library and a fingerprint network that lack its laboratory.
"""

import argparse
import hashlib
import multiprocessing
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fusion_comparison import compare
from safetensors.numpy import load_file, save_file

from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.evaluate.folds import group_positions
from atlas.formats.spectra import iter_spectra
from atlas.formats.tables import write_table
from atlas.models.evidence import CHANNELS, Evidence
from atlas.models.folder import FINGERPRINT_WEIGHTS, FUSION_WEIGHTS
from atlas.models.stacker import Stacker
from atlas.query.options import RankOptions
from atlas.store.reader import Store
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.training.calibration import RATIOS_FILE, likelihood_ratios
from atlas.training.calibration_queries import Query, draw_queries
from atlas.training.stacker import fit_stacker
from atlas.training.stacker_examples import Examples, collect_examples

HELD_OUT = 0.2
TIERS = ("natural_products", "pubchem_subset")
GROUPS = ("all", "without_0", "without_1", "without_2")


def describe_library(data: Path) -> pd.DataFrame:
    """A row for each spectrum, with its molecule, its laboratory's group, and whether another group has a copy."""
    frame = pd.read_parquet(data / "library.parquet")
    structures = {}
    for smiles in frame.normalized_smiles.unique():
        try:
            structure = standardise(smiles)
        except RejectedStructure:
            structures[smiles] = (smiles, False)
            continue
        structures[smiles] = (structure.inchikey14, group_positions([structure.formula])[0] < HELD_OUT)
    frame = frame.join(pd.DataFrame(structures.values(), structures, ["key", "held_out"]), on="normalized_smiles")
    frame["lab"] = frame.accession.str.split("-").str[1].where(frame.ingest_lib == "massbank", frame.ingest_lib)
    by_size = frame.groupby("lab").key.nunique().sort_values(ascending=False, kind="stable").index
    frame["group"] = frame.lab.map({lab: (0, 1, 2, 2, 1, 0)[place % 6] for place, lab in enumerate(by_size)})
    measurement = [
        hashlib.md5(np.sort(mz[np.argsort(-heights)[:5]]).round(3).tobytes()).digest()
        for mz, heights in zip(frame.ms2_mzs, frame.ms2_normalized_intensities, strict=True)
    ]
    copied = (frame.groupby([frame.key, pd.Series(measurement)]).group.transform("nunique") > 1) & (frame.num_peaks > 2)
    return frame.assign(copied=copied.groupby(frame.key).transform("any"))


def make_queries(data: Path, frame: pd.DataFrame) -> list[tuple[int, Query]]:
    """Each held-out molecule once for each group that measured it, by a QTOF instrument if there is one."""
    spectra = pa.Table.from_batches(iter_spectra(data / "library.parquet"))
    is_tof = frame.instrument_type.str.contains("tof", case=False)
    eligible = frame[frame.held_out & (is_tof | ~is_tof.groupby([frame.key, frame.group]).transform("any"))]
    rng, queries = np.random.default_rng(0), []
    for group, rows in eligible.groupby("group").groups.items():
        drawn = {query.inchikey14: query for query in draw_queries(spectra.take(rows.to_numpy()), rng, Counter())}
        queries += [(group, query) for query in drawn.values()]
    return queries


def build(arguments: argparse.Namespace, frame: pd.DataFrame, queries: list[tuple[int, Query]]) -> Store:
    work, near = arguments.work, arguments.work / "near.parquet"
    if not near.exists():
        library = pq.read_table(arguments.data / "library.parquet")
        for number, name in enumerate(GROUPS):
            pq.write_table(library.filter((frame.group != number - 1).to_numpy()), work / f"{name}.parquet")
        spectra = pa.concat_tables(query.spectra for _, query in queries)
        pq.write_table(spectra.select(["precursor_mz", "adduct", "mzs", "intensities"]), near)
    structures = arguments.data / "structures"
    recipe = {
        "model": arguments.model,
        "tiers": [
            {"name": tier, "structures": [structures / f"{tier}.parquet"], "near": [near], "indexes": False}
            for tier in TIERS
        ],
        "libraries": [{"name": name, "spectra": [work / f"{name}.parquet"]} for name in GROUPS],
        "run": {"workers": arguments.workers},
    }
    if not (work / "atlas" / "manifest.json").exists():
        build_atlas(work / "atlas", Recipe.model_validate(recipe))
    return Store.open(work / "atlas")


def train_networks(arguments: argparse.Namespace, keys_by_group: dict[str, set[str]]) -> None:
    from atlas.training.fingerprint import train_fingerprint
    from atlas.training.isomers import load_isomers
    from atlas.training.library import load_library

    cache = arguments.cache or arguments.work
    library = load_library([arguments.data / "library.parquet"], cache)
    decoys = arguments.decoys or [arguments.data / "structures" / f"{tier}.parquet" for tier in TIERS]
    isomers = load_isomers(library, decoys, cache)
    for name, keys in keys_by_group.items():
        training = np.array([key in keys for key in library.keys])
        allowed = isomers.without(np.flatnonzero(~training))
        train_fingerprint(library, allowed, training, arguments.work / name, epochs=arguments.epochs)


def collect(store: Store, work: Path, queries: list[tuple[int, Query]], copied: set[str]) -> Iterator[Examples]:
    """Each query among the tier that holds its answer, so that no answer stands out as a stranger in its pool."""
    for number, name in enumerate(GROUPS):
        libraries = [library for library in store.manifest.libraries if library.name == name]
        view = Store(store.root, store.manifest.model_copy(update={"libraries": libraries}))
        view.model_folder = work / name
        asked = [query for group, query in queries if name == "all" or group == number - 1]
        runs = [(True, [tier], asked) for tier in TIERS]
        if name != "all":
            runs += [(False, [tier], [query for query in asked if query.inchikey14 not in copied]) for tier in TIERS]
            runs += [(True, TIERS, asked)]
        for hide, tiers, chosen in runs:
            channels = [channel for channel in CHANNELS if channel != "fragments" or len(tiers) == 1]
            for examples in collect_examples(view, chosen, channels, RankOptions(tiers=tiers), hide=hide):
                marks = {"own_lab": name == "all", "both_tiers": len(tiers) > 1}
                examples.facts.update({fact: np.full(examples.evidence.size, mark) for fact, mark in marks.items()})
                yield examples


def save_examples(examples: Examples, path: Path) -> None:
    evidence = examples.evidence
    groups = {"features": evidence.features, "covariates": evidence.covariates, "facts": examples.facts}
    arrays = {f"{kind}/{name}": values for kind, group in groups.items() for name, values in group.items()}
    save_file(
        arrays | {"formulas": evidence.formulas, "offsets": evidence.offsets, "answers": examples.is_answer}, path
    )


def load_examples(path: Path) -> Examples:
    arrays = load_file(path)

    def group(kind: str) -> dict[str, np.ndarray]:
        return {name.partition("/")[2]: arrays[name] for name in sorted(arrays) if name.startswith(f"{kind}/")}

    evidence = Evidence(group("features"), arrays["formulas"], arrays["offsets"], group("covariates"))
    return Examples(evidence, arrays["answers"], group("facts"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "model", "work"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="the cache of `atlas train`, to use again")
    parser.add_argument("--decoys", type=Path, nargs="*", help="the decoy files that the cache was made with")
    parser.add_argument("--epochs", type=int, default=24)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)

    if not (work / "examples.safetensors").exists():
        frame = describe_library(arguments.data)
        queries = make_queries(arguments.data, frame)
        keys_by_group = {
            name: set(frame.key[~frame.held_out & (frame.group != number - 1)])
            for number, name in enumerate(GROUPS)
            if not (work / name / FINGERPRINT_WEIGHTS).exists()
        }
        if keys_by_group:  # torch stays out of the process that searches with FAISS
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(train_networks, arguments, keys_by_group).result()
        parts = collect(build(arguments, frame, queries), work, queries, set(frame.key[frame.copied]))
        save_examples(Examples.concatenate(list(parts)), work / "examples.safetensors")

    examples = load_examples(work / "examples.safetensors")
    # With its own laboratory's spectra, only decoys have close library matches, which would teach that these are bad.
    for name in (name for name in examples.evidence.features if name.startswith("library")):
        examples.evidence.features[name][examples.facts["own_lab"][examples.evidence.molecules]] = np.nan
    fitting = examples.select(~examples.facts["both_tiers"])
    fit_stacker(fitting, Stacker({})).save(work / FUSION_WEIGHTS)
    strangers = fitting.select(~fitting.facts["own_lab"] & ~fitting.facts["in_library"])
    write_table(likelihood_ratios(strangers), work / RATIOS_FILE)
    compare(examples)


if __name__ == "__main__":
    main()
