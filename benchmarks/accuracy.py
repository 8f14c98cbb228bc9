"""Accuracy on the `natural` and `casmi2016` benchmarks, as Markdown tables.

    atlas build DATA/structures/natural_products.parquet --library DATA/library.parquet -o natural
    atlas build DATA/benchmarks/casmi2016/candidates.parquet --library DATA/library.parquet -o casmi
    python benchmarks/accuracy.py --data DATA --natural natural --casmi casmi

`--near DATA/benchmarks/natural/test.parquet` makes the first build ten times quicker and leaves the pools the same.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from atlas import Atlas, read_spectra
from atlas.chem.elements import CARBON_13_SHIFT
from atlas.evaluate.metrics import bootstrap_interval, paired_bootstrap
from atlas.evaluate.rankings import judge

SETTINGS = {"Predicted": "predicted", "Default": None}
METFRAG_FIRST_IN_CASMI = 24  # as published by Schymanski et al. 2017, on the contest's own lists
NOISE_PEAKS = 200
NOISE_HEIGHTS = (0.0005, 0.01)  # of the base peak, drawn evenly on a log scale
ISOTOPE_PARTNERS = 35  # of the strongest peaks
SMALLEST_GROUP = 5


def measure(atlas, spectra, answers, candidates=None):
    """For each query and setting: the reciprocal rank, and the chances of being first and in the top ten."""
    columns = {}
    for setting, channels in SETTINGS.items():
        judged = judge(atlas.rank(spectra, channels=channels, candidates=candidates), answers.reset_index())
        for name, placings in ((setting, judged.outcomes.placings), ("Chance", judged.outcomes.chance)):
            hits = placings.hit_rates(10)
            columns |= {name: placings.reciprocal_ranks(), f"{name} first": hits[:, 0], f"{name} top ten": hits[:, 9]}
    columns |= {"in pool": placings.correct > 0, "molecule": judged.molecules}
    return answers.join(pd.DataFrame(columns, judged.answers["query_id"].to_pylist()))


def with_noise(spectra):
    """Weak peaks at random m/z, and 13C partners as a compound with a carbon for every 14 Da would give."""
    random, rows = np.random.default_rng(0), spectra.to_pylist()
    for row in (row for row in rows if not row["problem"]):
        mz, height = np.array(row["mzs"]), np.array(row["intensities"])
        parents = np.argsort(-height)[:ISOTOPE_PARTNERS]
        noise = height.max() * np.exp(random.uniform(*np.log(NOISE_HEIGHTS), NOISE_PEAKS))
        height = np.concatenate([height, height[parents] * 0.011 * mz[parents] / 14, noise])
        mz = np.concatenate(
            [mz, mz[parents] + CARBON_13_SHIFT, random.uniform(50, row["precursor_mz"] + 5, NOISE_PEAKS)]
        )
        row["mzs"], row["intensities"] = np.sort(mz), height[np.argsort(mz)]
    return pa.Table.from_pylist(rows, spectra.schema)


def read_benchmark(folder):
    """The spectra, and the answers with each molecule's polarity."""
    spectra = read_spectra(folder / "test.parquet")
    signs = spectra.select(["molecule_id", "polarity"]).to_pandas().groupby("molecule_id")["polarity"].mean()
    answers = pd.read_csv(folder / "answers.csv", index_col="molecule_id")
    return spectra, answers.assign(polarity=signs.map({1: "positive", -1: "negative"}).fillna("both polarities"))


def each_adduct_alone(spectra, answers):
    """Queries made of one molecule's spectra of one adduct."""
    ions = spectra.select(["molecule_id", "adduct"]).to_pandas()
    ids = ions["molecule_id"] + " " + ions["adduct"]
    spectra = spectra.set_column(spectra.column_names.index("molecule_id"), "molecule_id", pa.array(ids, pa.string()))
    answers = ions.join(answers, on="molecule_id").assign(molecule_id=ids).drop_duplicates("molecule_id")
    return spectra, answers.set_index("molecule_id")


def mrr(group, column):
    if column not in group or group[column].isna().any():
        return ""
    values = group[column].to_numpy()
    if column not in SETTINGS:
        return f"{values.mean():.3f}"
    low, high = bootstrap_interval(values, groups=pd.factorize(group["molecule"])[0])
    return f"{values.mean():.3f} ({low:.2f} to {high:.2f})"


def change(first, second):
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*paired_bootstrap(first.to_numpy(), second.to_numpy()))


def print_table(title, headers, rows):
    print(f"\n{title}\n")
    for row in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def print_mrr(title, results, *groupings, columns=("Chance", "MetFrag", *SETTINGS)):
    groups = [group for names in groupings for group in results.groupby(names) if len(group[1]) >= SMALLEST_GROUP]
    rows = [
        [", ".join(labels), len(group), f"{group['in pool'].mean():.0%}", *(mrr(group, name) for name in columns)]
        for labels, group in groups
    ]
    print_table(f"{title}: MRR@25 (95% interval)", ["", "Queries", "In pool", *columns], rows)


def report_natural(atlas, folder):
    spectra, answers = read_benchmark(folder)
    metfrag = pd.read_csv(folder / "metfrag.csv", index_col="molecule_id")["reciprocal_rank"]
    results = measure(atlas, spectra, answers).assign(MetFrag=metfrag)
    print_mrr("natural", results, ["novelty"], ["novelty", "polarity"])
    unseen = results.dropna(subset="MetFrag")
    rows = [[name, change(unseen[name], unseen["MetFrag"])] for name in SETTINGS]
    print_table("natural, unseen: paired gain over MetFrag", ["", "MRR@25"], rows)

    alone = measure(atlas, *each_adduct_alone(spectra, answers))
    print_mrr("natural, each adduct's spectra alone", alone, ["novelty", "adduct"], columns=("Chance", *SETTINGS))

    noisy = measure(atlas, with_noise(spectra), answers)
    rows = [
        [novelty, name, f"{group[name].mean():.3f}", change(group[name], results.loc[group.index, name])]
        for novelty, group in [*noisy.groupby("novelty"), ("all", noisy)]
        for name in SETTINGS
    ]
    print_table(f"natural, with {NOISE_PEAKS} noise peaks and 13C partners", ["", "", "MRR@25", "Change"], rows)


def report_casmi(atlas, folder):
    results = measure(atlas, *read_benchmark(folder), candidates=folder / "candidates.parquet")
    rows = [
        [
            f"{polarity} ({len(group)})",
            name,
            *(f"{group[f'{name} {at}'].sum():.1f}" for at in ("first", "top ten")),
            mrr(group, name),
        ]
        for polarity, group in [("all", results), *results.groupby("polarity")]
        for name in ("Chance", *SETTINGS)
    ]
    rows.insert(1, [rows[0][0], "MetFrag, published", METFRAG_FIRST_IN_CASMI, "", ""])
    title = f"casmi2016, with {results['in pool'].sum()} answers in their lists"
    print_table(title, ["Challenges", "", "First", "Top ten", "MRR@25"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds benchmarks/")
    parser.add_argument("--natural", type=Path, help="an atlas of the natural products")
    parser.add_argument("--casmi", type=Path, help="an atlas of casmi2016's candidates")
    arguments = parser.parse_args()
    if not (arguments.natural or arguments.casmi):
        parser.error("give --natural, --casmi or both")
    if arguments.natural:
        report_natural(Atlas.open(arguments.natural), arguments.data / "benchmarks" / "natural")
    if arguments.casmi:
        report_casmi(Atlas.open(arguments.casmi), arguments.data / "benchmarks" / "casmi2016")


if __name__ == "__main__":
    main()
