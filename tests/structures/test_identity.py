import pytest
from rdkit import Chem
from rdkit.Chem.MolStandardize.rdMolStandardize import TautomerEnumerator

from atlas.structures.identity import match_tautomers, metric_key
from atlas.structures.tautomers import tautomer_hash


def hash_of(smiles):
    return tautomer_hash(Chem.MolFromSmiles(smiles))


def test_the_key_ignores_stereo_and_tautomers_but_not_salts():
    assert metric_key("C[C@H](N)C(=O)O") == metric_key("CC(N)=C(O)O") == "QNAYBMKLOCPYGJ"
    assert metric_key("CC(N)C(=O)O.Cl") != "QNAYBMKLOCPYGJ"
    assert metric_key("not a structure") is None


@pytest.mark.parametrize(
    "smiles",
    [
        "CCCCC=CC=CC(=O)O",
        "OCC(O)C(O)C(=O)CO",
        "O=c1cc(-c2ccc(O)cc2)oc2cc(O)ccc12",
        "Nc1nc2[nH]cnc2c(=O)[nH]1",
        "CC12CCC(=O)C=C1CCC(O)C2",
        "CCC(C)=NO",
        "CC[N+](=O)[O-]",
        "Cc1cccc(CC(=O)NC)n1",
        "CC1=C(O)C(=O)C(C)O1",
    ],
)
def test_all_of_rdkits_tautomers_share_a_hash(smiles):
    tautomers = TautomerEnumerator().Enumerate(Chem.MolFromSmiles(smiles)).smiles
    assert len(tautomers) > 1
    assert set(map(hash_of, tautomers)) == {hash_of(smiles)}


@pytest.mark.parametrize(
    "pair",
    [
        ("CCCCCCCCC=CCCCCCCCC(=O)O", "CCCCCCC=CCCCCCCCCCC(=O)O"),
        ("CC(=O)CCCC(O)CC", "CC(O)CCCC(=O)CC"),
        ("C=C1CCC(O)CC1", "CC1=CCC(O)CC1"),
    ],
)
def test_isomers_on_one_graph_do_not(pair):
    assert hash_of(pair[0]) != hash_of(pair[1])


def test_the_hash_is_part_of_the_format():
    assert hash_of("CC(=O)Oc1ccccc1C(=O)O") == -358303664404215706


def test_matching_agrees_with_the_key_and_prefers_the_plausible_drawing():
    assert match_tautomers(["O=C1C=CC=CC1", "Oc1ccccc1"]) == [1, 1]
    family = ["CCC=CCC(=O)C", "CC=CCCC(=O)C", "CCCC=CC(=O)C", "C=CCCCC(=O)C"]
    keys, best = list(map(metric_key, family)), match_tautomers(family)
    assert 1 < len(set(keys)) < 4
    assert best == [keys.index(key) for key in keys]


def test_structures_with_many_tautomers_are_matched_by_their_first_few():
    tail = "C(=O)NC(C)C(=O)NC(C)C(=O)NC(C)C(=O)NC(CCCCCCCCCCCC)C(=O)O"
    assert match_tautomers([f"CCC=CC(=O)CC{tail}", f"CC=CCC(=O)CC{tail}"]) == [0, 0]
