import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from atlas import AtlasError
from atlas.models.fingerprint_inputs import BIN_COUNT, BINS_PER_SIDE, FAMILIES, Encoder, Spectra
from atlas.models.fingerprint_network import FingerprintNetwork, forward
from atlas.models.folder import BUNDLED, FINGERPRINT_WEIGHTS
from atlas.spectra.peaks import Peaks, offsets_from_counts


def spectra(*peak_lists, bare_ion_mz=303.05, polarity=1):
    mz = np.concatenate(peak_lists).astype(np.float32)
    peaks = Peaks(mz, np.ones_like(mz), offsets_from_counts(np.array([len(peaks) for peaks in peak_lists])))
    return Spectra(peaks, np.full(peaks.size, bare_ion_mz), np.full(peaks.size, polarity))


@pytest.fixture(scope="module")
def network():
    return FingerprintNetwork.load(BUNDLED / FINGERPRINT_WEIGHTS)


def test_peaks_touch_the_bins_of_their_mass_loss_and_difference():
    inputs = Encoder(np.arange(BIN_COUNT))(spectra([141.055, 303.11], bare_ion_mz=465.165))[0]
    fragments, losses, differences = (
        np.flatnonzero(family > 0.1).tolist() for family in inputs.reshape(len(FAMILIES), 2 * BINS_PER_SIDE)[:3]
    )
    assert fragments == [14105, 14106, 30311]
    assert losses == [16205, 16206, 32411]
    assert differences == [16205, 16206]


def test_masses_out_of_range_are_harmless(network):
    assert np.isfinite(network.log_odds(spectra([1e-3, 700.0, 2e6], [], bare_ion_mz=2.4e6))).all()


def test_numpy_and_torch_give_the_same_outputs(network):
    inputs = network.encoder(spectra([137.023, 153.018, 229.05], [91.054]))
    tensors = {name: torch.from_numpy(array) for name, array in network.weights.items()}
    expected = forward(tensors, torch.from_numpy(inputs)).numpy()
    np.testing.assert_allclose(forward(network.weights, inputs), expected, atol=1e-4)


def test_a_prediction_does_not_depend_on_its_batch(network):
    lists = [np.sort(row) for row in np.random.default_rng(0).uniform(50, 300, (600, 5))]
    np.testing.assert_allclose(
        network.log_odds(spectra(*lists))[-1], network.log_odds(spectra(lists[-1]))[0], atol=1e-4
    )


def test_weights_of_a_later_format_or_damaged_are_refused(tmp_path):
    path = tmp_path / FINGERPRINT_WEIGHTS
    save_file(load_file(BUNDLED / FINGERPRINT_WEIGHTS) | {"format_version": np.array([99])}, path)
    with pytest.raises(AtlasError, match="Upgrade"):
        FingerprintNetwork.load(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(AtlasError, match="damaged"):
        FingerprintNetwork.load(path)
