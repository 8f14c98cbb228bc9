import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from atlas.formats.tables import write_table
from atlas.models.fingerprint_network import FingerprintNetwork
from atlas.models.folder import BUNDLED, FINGERPRINT_WEIGHTS
from atlas.models.predictor import Predictor
from atlas.query.channels.fingerprint import score_bits
from atlas.structures.standardise import standardise
from atlas.training.fingerprint import train_fingerprint
from atlas.training.fingerprint_examples import draw_spectra
from atlas.training.isomers import load_isomers
from atlas.training.library import load_library


@pytest.fixture(scope="module")
def data(examples, tmp_path_factory):
    """The demo's compounds, with spectra that the bundled predictor simulates."""
    work = tmp_path_factory.mktemp("fingerprint")
    structures = list(map(standardise, pyarrow.csv.read_csv(examples / "compounds.csv")["smiles"].to_pylist()))
    smiles = [structure.smiles for structure in structures]
    mzs, intensities = Predictor.load(device="cpu").predict(smiles, top=20)["[M+H]+"].to_arrow()
    precursors = [structure.search_mass + 1.007276 for structure in structures]
    columns = {"adduct": ["[M+H]+"] * len(smiles), "precursor_mz": precursors, "mzs": mzs, "intensities": intensities}
    write_table(pa.table({"smiles": smiles, **columns}), work / "train.parquet")
    library = load_library([work / "train.parquet"], work)
    return library, load_isomers(library, [], work)


def test_the_network_learns_its_training_molecules_and_no_others(data, tmp_path):
    library, isomers = data
    training = np.arange(len(library.keys)) % 3 > 0
    train_fingerprint(library, isomers.without(np.flatnonzero(~training)), training, tmp_path, epochs=80)
    network, molecules = FingerprintNetwork.load(tmp_path / FINGERPRINT_WEIGHTS), library.view_molecules
    log_odds = network.log_odds(draw_spectra(library, np.arange(len(molecules)), np.random.default_rng(0)))
    spectra, rows = np.indices((len(molecules), len(training))).reshape(2, -1)
    scores = score_bits(log_odds, network.base_log_odds, isomers.words, rows, spectra)["fingerprint_likelihood"]
    right = scores.reshape(len(molecules), -1).argmax(1) == molecules
    assert right[training[molecules]].mean() > 0.6
    assert right[~training[molecules]].mean() < 0.4


def test_fine_tuning_starts_from_the_given_weights(data, tmp_path):
    library, isomers = data
    train_fingerprint(library, isomers, np.ones(len(library.keys), bool), tmp_path, init=BUNDLED, epochs=3)
    before, after = (FingerprintNetwork.load(folder / FINGERPRINT_WEIGHTS) for folder in (BUNDLED, tmp_path))
    assert np.array_equal(before.vocabulary, after.vocabulary)
    assert 0 < np.abs(before.weights["output"] - after.weights["output"]).max() < 0.01
