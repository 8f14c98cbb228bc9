"""The predictor on folds of the library. The benchmarks are never read.

python benchmarks/predictor.py classes --data DIR --cache DIR --model WORK/model
python benchmarks/predictor.py ideas --data DIR --cache DIR
python benchmarks/predictor.py fine-tuning --data DIR --cache DIR
"""

import argparse
import tempfile
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from rdkit import Chem

from atlas.chem.adducts import DEFAULT_ION_TYPES
from atlas.evaluate.folds import group_positions
from atlas.evaluate.metrics import paired_bootstrap
from atlas.models import inputs
from atlas.models.folder import read_seen
from atlas.models.ions import list_ions
from atlas.models.network import Shape
from atlas.models.predictor import Predictor
from atlas.spectra.peaks import owners
from atlas.spectra.similarity import entropy_similarity, weigh
from atlas.training.isomers import load_isomers
from atlas.training.library import load_library
from atlas.training.loop import train_networks, untrained_predictor
from atlas.training.settings import FINE_TUNING, Settings
from atlas.training.validation import Validation

HELD_OUT = 0.2
QUICK = Settings(networks=1, epochs=2, ranking_share=0, weight_decay=0.1, shape=Shape(width=128, layers=4, dropout=0))

# Model-written rules. A molecule is in the first class that fits.
CLASSES = {
    "Glycosides": "[#6,#7,#8]-!@[CH]1O[CX4][CX4]([O,N])[CX4]([O,N])[CX4]1",
    "Flavonoids": "[$(O1c2ccccc2[#6]~[#6]~[#6]1-c1ccccc1),$(o1c2ccccc2ccc1-c1ccccc1),$(o1c2ccccc2cc(-c2ccccc2)c1)]",
    "Peptides": "NC(=O)[CX4]NC(=O)[CX4]N",
    "Lipids": "C!@C!@C!@C!@C!@C!@C!@C!@C!@[CH2]",
    "Alkaloids": "[#7;R]",
    "Fused terpenoids": "[CH3][CX4;x3,x4]",
}


class Folds:
    def __init__(self, data, cache_folder):
        self.library = load_library([data / "library.parquet"], cache_folder)
        files = [data / "structures" / f"{name}.parquet" for name in ("natural_products", "pubchem_subset")]
        self.isomers = load_isomers(self.library, files, cache_folder)
        self.positions = group_positions(self.library.formulas)[self.library.view_molecules]
        self.natural = self.isomers.in_first_file[self.library.view_molecules]
        self.training = np.flatnonzero(self.positions >= HELD_OUT)

    def validation(self, views):
        return Validation.of(self.library, self.isomers, np.flatnonzero(views), most=10_000)

    def train(self, settings, *, predictor=None, library=None, views=None):
        library, views = library or self.library, self.training if views is None else views
        if predictor is None:
            predictor = untrained_predictor(library, views, settings, torch.device("cpu"))
        with tempfile.TemporaryDirectory() as folder:
            for _ in train_networks(predictor, library, self.isomers, views, settings, Path(folder)):
                pass
        return predictor

    def only(self, spectra):
        """The library with just the flagged spectra."""
        names = ("molecules", "ion_types", "adducts", "sources", "precursor_mz", "conditions", "survivors")
        columns = {name: getattr(self.library, name)[spectra] for name in names}
        return replace(self.library, peaks=self.library.peaks.take(np.flatnonzero(spectra)), **columns)


def show_gain(name, better, worse):
    gain, low, high = paired_bootstrap(better, worse)
    print(
        f"| {name} | {worse.mean():.3f} | {better.mean():.3f} | {gain:+.3f} ({low:+.3f} to {high:+.3f}) |", flush=True
    )


def entropy(measured, predicted, precursors, rows, row_offsets):
    queries = weigh(measured, np.full(measured.size, 1e5))
    return entropy_similarity(queries, weigh(predicted, precursors, square_rooted=True), rows, row_offsets)


def cosine(measured, predicted, precursors, rows, row_offsets):
    """Of square roots, each measured peak taking the highest predicted one within 0.01 Da."""
    scores = []
    for query, row in zip(owners(row_offsets), rows, strict=True):
        ours, theirs = predicted.take(np.array([row])), measured.take(np.array([query]))
        heights, roots = ours.intensity * (ours.mz < precursors[row] - 1.6), np.sqrt(theirs.intensity)
        matched = ((np.abs(theirs.mz[:, None] - ours.mz) < 0.01) * heights).max(axis=1)
        scores.append(matched @ roots / (np.linalg.norm(heights) * np.linalg.norm(roots) + 1e-9))
    return np.array(scores)


def remembering(predictor):
    """Predicts a validation's structures once, for several scores."""
    graphs_of = {}
    predict = cache(lambda ion_type: predictor.predict(graphs_of[ion_type], ion_types=[ion_type]))

    def remembered(graphs, ion_types):
        graphs_of[ion_types[0]] = graphs
        return predict(ion_types[0])

    return SimpleNamespace(predict=remembered)


def classes(folds, arguments):
    """On the molecules that a model never saw."""
    library, seen = folds.library, set(read_seen(arguments.model).to_pylist())
    validation = folds.validation([key not in seen for key in library.keys[library.view_molecules]])
    predictor = remembering(Predictor.load(arguments.model))
    ranks, chance = validation.reciprocal_ranks(predictor), validation.chance()
    natural, adducts = folds.isomers.in_first_file[validation.molecules], library.adducts[validation.spectra]
    patterns = {name: Chem.MolFromSmarts(smarts) for name, smarts in CLASSES.items()}
    mols = map(Chem.MolFromSmiles, library.smiles[validation.molecules])
    kinds = np.array([next((k for k, p in patterns.items() if mol.HasSubstructMatch(p)), "Other") for mol in mols])
    negative = library.ion_types[validation.spectra] == DEFAULT_ION_TYPES.index("[M-H]-")
    groups = {"Natural products": natural, "Other compounds": ~natural, "Positive": ~negative, "Negative": negative}
    groups |= {name: adducts == name for name in DEFAULT_ION_TYPES}
    groups["Other adducts"] = ~np.isin(adducts, DEFAULT_ION_TYPES)
    groups |= {f"Natural: {name.lower()}": natural & (kinds == name) for name in [*CLASSES, "Other"]}
    print("| Queries | Count | Chance | MRR |\n|---|--:|--:|--:|")
    for name, chosen in groups.items():
        print(f"| {name} | {chosen.sum()} | {chance[chosen].mean():.2f} | {ranks[chosen].mean():.2f} |")
    for name, compare in (("entropy similarity", entropy), ("cosine", cosine)):
        show_gain(f"Likelihood, not {name}", ranks[natural], validation.reciprocal_ranks(predictor, compare)[natural])


def ideas(folds, arguments):
    """Short runs that each lack or add one idea, on the natural products of a fifth of the formulas."""
    library = folds.library
    validation = folds.validation((folds.positions < HELD_OUT) & folds.natural)
    own_adducts = folds.only(np.isin(library.adducts, DEFAULT_ION_TYPES))
    own_views = np.flatnonzero(group_positions(library.formulas)[own_adducts.view_molecules] >= HELD_OUT)

    def orphaned(*listed):
        *ions, parents = list_ions(*listed)
        return *ions, np.full_like(parents, -1)

    def score(context=None, settings=QUICK, **options):
        with context or nullcontext():
            return validation.reciprocal_ranks(folds.train(settings, **options))

    def blind():
        with patch("atlas.models.predictor.describe_conditions", lambda *_: np.zeros_like(library.conditions[0])):
            return score(library=replace(library, conditions=np.zeros_like(library.conditions)))

    without = {
        "Energy, instrument and adduct as inputs": blind,
        "Every adduct of the library": lambda: score(library=own_adducts, views=own_views),
        "Weak bonds cleaved deeper": lambda: score(
            patch.object(inputs, "bond_costs", lambda *a: np.full(len(a[1]), 3))
        ),
        "Ions proposed from the vocabulary": lambda: score(
            settings=replace(QUICK, shape=replace(QUICK.shape, proposed_words=0))
        ),
        "Further small losses": lambda: score(patch.object(inputs, "list_ions", orphaned)),
    }
    pair = folds.train(replace(QUICK, networks=2))
    whole = validation.reciprocal_ranks(single := Predictor(pair.networks[:1], pair.vocabulary))
    print(f"{len(whole)} queries\n| Idea | Without | With | Gain (95% interval) |\n|---|--:|--:|--:|")
    show_gain("A second network", validation.reciprocal_ranks(pair), whole)
    longer = [replace(FINE_TUNING, epochs=1, ranking_share=share) for share in (1, 0)]
    show_gain(
        "The ranking loss, in a further epoch", *(score(None, each, predictor=deepcopy(single)) for each in longer)
    )
    for name, run in without.items():
        show_gain(name, whole, run())


def fine_tuning(folds, arguments):
    """A base model that never saw one source's molecules, before and after it is tuned on half of them."""
    library = folds.library
    own = folds.only(library.sources == arguments.source)
    tuned_on = group_positions(library.formulas)[own.view_molecules] >= 0.5
    base_views = np.flatnonzero(~np.isin(library.view_molecules, own.molecules))
    validation = Validation.of(own, folds.isomers, np.flatnonzero(~tuned_on), most=10_000)
    predictor = folds.train(QUICK, views=base_views)
    before = validation.reciprocal_ranks(predictor)
    folds.train(FINE_TUNING, predictor=predictor, library=own, views=np.flatnonzero(tuned_on))
    show_gain(f"{arguments.source}, {len(before)} queries", validation.reciprocal_ranks(predictor), before)


if __name__ == "__main__":
    commands = {"classes": classes, "ideas": ideas, "fine-tuning": fine_tuning}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="as given to `atlas train --cache`")
    parser.add_argument("--model", type=Path, help="such as the one that fusion_folds.py trains")
    parser.add_argument("--source", default="gnps_berkeley", help="the ingest_lib to fine-tune on")
    parsed = parser.parse_args()
    commands[parsed.command](Folds(parsed.data, parsed.cache), parsed)
