import hashlib

import numpy as np
import pyarrow as pa
import pytest
from rdkit import Chem

from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, fingerprint_words, sum_over_bits, tanimoto, unpack_bits
from atlas.structures.fingerprints import ENVIRONMENT_BITS, fingerprint

QUERCETIN = "O=c1c(O)c(-c2ccc(O)c(O)c2)oc2cc(O)cc(O)c12"


def bits_of(smiles):
    return unpack_bits(fingerprint_words(pa.array([fingerprint(Chem.MolFromSmiles(smiles))])))[0]


def test_atom_order_does_not_matter():
    for smiles in Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(QUERCETIN), 10, randomSeed=1):
        assert np.array_equal(bits_of(smiles), bits_of(QUERCETIN))


def test_the_layout_that_stored_atlases_and_weights_rely_on_is_unchanged():
    assert hashlib.sha256(fingerprint(Chem.MolFromSmiles(QUERCETIN))).hexdigest()[:16] == "bfa4551c2da7aa63"


def test_counts_tell_chain_lengths_apart():
    short, long = bits_of("C" * 8), bits_of("C" * 16)
    assert long.sum() > short.sum()
    assert np.all(long >= short)


def test_pair_bits_come_from_heteroatoms_within_ten_bonds():
    def pair_bits(smiles):
        return np.flatnonzero(bits_of(smiles)[ENVIRONMENT_BITS:]).tolist()

    assert pair_bits("CCCCO") == pair_bits("O" + "C" * 10 + "O") == []
    assert len(pair_bits("O" + "C" * 9 + "O")) == 1
    assert pair_bits("Oc1ccccc1O") == pair_bits("OCCO") != pair_bits("Oc1cccc(O)c1")


@pytest.mark.parametrize("seed", range(3))
def test_kernels_agree_with_unpacked_arithmetic(seed):
    rng = np.random.default_rng(seed)
    bits = rng.random((12, FINGERPRINT_BITS)) < rng.random((12, 1))
    column = pa.array([b"", *(np.packbits(row, bitorder="little").tobytes() for row in bits)])[1:]
    words, (left, right) = fingerprint_words(column), rng.integers(12, size=(2, 40))
    expected = (bits[left] & bits[right]).sum(1) / (bits[left] | bits[right]).sum(1)
    assert tanimoto(words, left, words, right) == pytest.approx(expected)
    values = rng.normal(size=bits.shape).astype(np.float32)
    assert sum_over_bits(words, left, values, right) == pytest.approx((bits[left] * values[right]).sum(1), abs=1e-3)
