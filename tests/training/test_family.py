import numpy as np
import pytest

from atlas.models.family import FamilyNetwork
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, BitMatrix
from atlas.training.family import count_family, train_family


def families(sizes, seed):
    """Bits of founders, each copied so many times with a few lost and gained, and the same packed."""
    rng = np.random.default_rng(seed)
    founders = rng.random((len(sizes), FINGERPRINT_BITS)) < rng.uniform(0.01, 0.08, (len(sizes), 1))
    bits = np.repeat(founders, sizes, axis=0)
    bits = (bits & (rng.random(bits.shape) > 0.05)) | (rng.random(bits.shape) < 0.004)
    return bits, np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_those_of_all_pairs_and_leave_out_the_structure_itself(seed):
    bits, words = families([1, 300, 2, 40, 200, 1], seed)
    shared = bits.astype(float) @ bits[::2].T
    sizes = bits.sum(axis=1, keepdims=True)
    alike = shared / (sizes + sizes[::2].T - shared)
    related = (alike > 0.5) & (alike < 1)
    expected = [(16 * (alike - 0.5) ** 2 * related).sum(1), (related & (shared > 0.95 * sizes)).sum(1)]
    np.testing.assert_allclose(count_family(words, words[::2]).T, expected, rtol=1e-4)


def test_the_product_that_skips_zeros_is_the_matrix_product():
    bits, words = families([3, 4], 0)
    matrix = np.random.default_rng(0).normal(size=(FINGERPRINT_BITS, 5)).astype(np.float32)
    np.testing.assert_allclose(BitMatrix(words) @ matrix, bits @ matrix, atol=1e-4)


def test_a_saved_network_estimates_the_counts_of_new_members(tmp_path):
    _, words = families([4, 8, 16, 32, 64, 128, 256] * 3, 0)
    counts = count_family(words, words[::2])
    train_family(words[::2], counts[::2], epochs=40).save(tmp_path / "family.safetensors")
    estimated = FamilyNetwork.load(tmp_path / "family.safetensors").log_counts(words[1::2])
    assert np.corrcoef(estimated[:, 0], np.log1p(counts[1::2, 0]))[0, 1] > 0.85
