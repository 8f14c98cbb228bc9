import csv
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from atlas import AtlasError
from atlas.models.folder import BUNDLED, PREDICTOR_WEIGHTS, read_seen
from atlas.models.network import Shape
from atlas.models.predictor import Predictor
from atlas.structures.standardise import standardise
from atlas.training import loop
from atlas.training.isomers import load_isomers
from atlas.training.library import load_library
from atlas.training.settings import Settings
from atlas.training.train import train_model
from atlas.training.validation import Validation

TINY = Settings(
    networks=1, epochs=3, batch_size=16, validation_share=0, shape=Shape(64, 2, 64, 16, words=256, proposed_words=32)
)
PROTON = 1.007276


def record(smiles, precursor_mz, mzs, intensities):
    return {
        "normalized_smiles": smiles,
        "adduct": "[M+H]+",
        "precursor_mz": precursor_mz,
        "ms2_mzs": mzs,
        "ms2_normalized_intensities": intensities,
    }


@pytest.fixture(scope="module")
def spectra(examples, tmp_path_factory):
    """Spectra simulated by the bundled model, in the competition's layout with no ids, and then five bad rows."""
    with (examples / "compounds.csv").open() as file:
        structures = [standardise(row["smiles"]) for row in csv.DictReader(file)][:40]
    peaks = Predictor.load(device="cpu").predict([structure.smiles for structure in structures], top=20)["[M+H]+"]
    rows = []
    for number, structure in enumerate(structures):
        own = peaks.take(np.array([number]))
        rows.append(
            record(structure.smiles, structure.search_mass + PROTON, own.mz.tolist(), (own.intensity**2).tolist())
        )
    rows += [
        rows[0] | {"precursor_mz": 2.4e6},
        rows[0] | {"precursor_mz": rows[0]["precursor_mz"] + 14},
        rows[0] | {"ms2_mzs": [80.5, 90.5, 120.6], "ms2_normalized_intensities": [1.0, 1.0, 1.0]},
        rows[0] | {"normalized_smiles": "C1CC"},
        rows[0] | {"normalized_smiles": None},
    ]
    path = tmp_path_factory.mktemp("training") / "train.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


@pytest.fixture(scope="module")
def model(spectra):
    train_model([spectra], spectra.parent / "model", TINY, device="cpu")
    return spectra.parent / "model"


def test_contradicted_rows_are_dropped_counted_and_listed(model):
    dropped = pq.read_table(model / "dropped.parquet").to_pydict()
    reasons = dict(zip(dropped["row"], dropped["reason"], strict=True))
    assert sorted(reasons) == [40, 41, 42, 43, 44]
    assert "precursor contradicts" in reasons[41]
    assert "explains the peaks" in reasons[42]
    card = json.loads((model / "card.json").read_text())
    assert (card["spectra_trained_on"], sum(card["spectra_dropped"].values())) == (40, 5)


def test_training_learns_to_order_the_isomers_that_it_sees(spectra, tmp_path):
    train_model([spectra], tmp_path / "model", replace(TINY, epochs=12, batch_size=8), device="cpu")
    library = load_library([spectra], tmp_path)
    check = Validation.of(library, load_isomers(library, [], tmp_path), np.arange(40), most=40)
    ranks = check.reciprocal_ranks(Predictor.load(tmp_path / "model", device="cpu"))
    assert ranks.mean() > check.chance().mean() + 0.2


def test_a_killed_run_resumes_to_the_same_weights(spectra, model, tmp_path, monkeypatch):
    compute, calls = loop.compute_losses, []

    def die_in_the_second_epoch(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return compute(*arguments)

    monkeypatch.setattr(loop, "compute_losses", die_in_the_second_epoch)
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train_model([spectra], tmp_path, TINY, device="cpu")
    with pytest.raises(AtlasError, match="unfinished run with other inputs or settings"):
        train_model([spectra], tmp_path, replace(TINY, seed=1), device="cpu")
    train_model([spectra], tmp_path, TINY, device="cpu")
    assert len(calls) == 3 + 3 + 5 + 1  # only the batch that died is done again
    assert (tmp_path / PREDICTOR_WEIGHTS).read_bytes() == (model / PREDICTOR_WEIGHTS).read_bytes()


def test_networks_are_trained_apart_and_averaged(spectra, model, tmp_path):
    train_model([spectra], tmp_path, replace(TINY, networks=2), device="cpu")
    both = Predictor.load(tmp_path, device="cpu")
    singles = [Predictor([network], both.vocabulary) for network in both.networks]

    def shares(predictor):
        peaks = predictor.predict(["CCOC(=O)c1ccc(N)cc1"], top=2000)["[M+H]+"]
        return Counter(dict(zip(peaks.mz.tolist(), peaks.intensity / peaks.intensity.sum(), strict=True)))

    first, second, mean = map(shares, [*singles, both])
    assert first == shares(Predictor.load(model, device="cpu")) != second
    for mz, share in mean.most_common(10):
        assert share == pytest.approx((first[mz] + second[mz]) / 2, rel=0.1)


def test_excluded_molecules_are_not_seen_in_any_drawing(spectra, model, tmp_path):
    apigenin_tautomer_as_salt = "[O-]c1cc(-c2ccc(O)cc2)oc2cc(=O)cc(O)c12.[Na+]"
    (tmp_path / "exclude.smi").write_text(apigenin_tautomer_as_salt + "\n")
    train_model([spectra], tmp_path / "model", TINY, exclude=[tmp_path / "exclude.smi"], device="cpu")
    assert set(read_seen(model).to_pylist()) - set(read_seen(tmp_path / "model").to_pylist()) == {"KZNIFHPLKGYRTM"}


def test_a_fine_tuned_model_builds_an_atlas_that_flags_what_it_saw(cli, spectra, examples, tmp_path):
    cli("train", spectra, "-o", tmp_path / "model", "--init", "bundled", "--epochs", 1, "--validation", 0)
    seen = set(read_seen(tmp_path / "model").to_pylist())
    assert seen > set(read_seen(BUNDLED).to_pylist())
    cli("build", examples / "compounds.csv", "-o", tmp_path / "atlas", "--model", tmp_path / "model", "--workers", 1)
    rows = csv.DictReader(cli("sql", tmp_path / "atlas", "SELECT inchikey14, seen FROM structures").out.splitlines())
    assert {(row["seen"] == "true") == (row["inchikey14"] in seen) for row in rows} == {True}


def test_a_finished_model_and_other_files_are_never_overwritten(spectra, model, tmp_path):
    assert train_model([spectra], model, TINY, device="cpu") == json.loads((model / "card.json").read_text())
    (tmp_path / "notes.txt").write_text("mine")
    for taken in (model, tmp_path):
        with pytest.raises(AtlasError, match="already holds something else"):
            train_model([spectra], taken, replace(TINY, epochs=1), device="cpu")


def test_spectra_without_labels_are_refused(cli, examples, tmp_path):
    assert "needs labelled spectra" in cli("train", examples / "spectra.mgf", "-o", tmp_path / "model", fails=True).err
