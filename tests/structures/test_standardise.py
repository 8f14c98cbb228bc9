import pytest
from rdkit import Chem
from rdkit.Chem.Descriptors import ExactMolWt

from atlas.structures.identity import metric_key
from atlas.structures.standardise import RejectedStructure, standardise

# The form that is stored, then other drawings of it.
DRAWINGS = [
    ("CC(N)C(=O)O", "C[C@H](N)C(O)=O", "CC([NH3+])C([O-])=O", "Cl.CC(N)C(=O)O", "[CH3:1]C(N)C(=O)O[Na]"),
    ("CC=CC", "C/C=C/C", "C/C=C\\C", "[H]C(C)=CC", "CC=CC |c:1|"),
    ("CNC(=O)CNC(C)=O", "CN=C(O)CN=C(C)O", "CNC(=O)CN=C(C)[O-].[K+]"),
    ("O=c1cccc[nH]1", "Oc1ccccn1", "OC1=NC=CC=C1"),
    ("O=c1cc[nH]cc1", "Oc1ccncc1"),
    ("Nc1nc2[nH]cnc2c(=O)[nH]1", "N=c1nc(O)c2[nH]cnc2[nH]1", "Nc1nc(O)c2nc[nH]c2n1"),
    ("Cc1c[nH]cn1", "Cc1cnc[nH]1", "Cc1c[nH+]c[nH]1"),
    ("CCCNC(=N)N", "CCCN=C(N)N", "CCCNC(N)=[NH2+]"),
    ("CCC(C)=O", "CC=C(C)O", "CCC(O)=C"),
    ("C[N+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CC(=O)O.[Cl-]"),
    ("C[n+]1ccccc1", "C[n+]1ccccc1.Cc1ccc(cc1)S(=O)(=O)[O-]"),
    ("C[N+](=O)[O-]", "CN(=O)=O"),
    ("C[N+](C)(C)[O-]", "C[N+](C)(C)O"),
    ("OCC(O)C1OC(=O)C(O)=C1O", "OCC(O)C1OC(=O)C(O)=C1[O-].[Na+]"),
    ("CC(=O)O", "CC(=O)O[Ca]OC(C)=O"),
]


@pytest.mark.parametrize("drawings", DRAWINGS, ids=lambda drawings: drawings[0])
def test_every_drawing_and_atom_order_gives_one_structure(drawings):
    expected = Chem.CanonSmiles(drawings[0])
    for drawing in drawings:
        shuffled = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(drawing), 5, randomSeed=1)
        assert {standardise(text).smiles for text in (drawing, *shuffled)} == {expected}


@pytest.mark.parametrize("smiles", ["Oc1cc(O)c2cc(O)c(-c3ccc(O)cc3)[o+]c2c1", "OB(O)c1ccccc1[Se]C[As](C)C[Si](C)(C)C"])
def test_mass_and_key_agree_with_rdkit(smiles):
    structure, mol = standardise(smiles), Chem.MolFromSmiles(smiles)
    assert structure.mass == pytest.approx(ExactMolWt(mol), abs=1e-5)
    assert structure.inchikey14 == Chem.MolToInchiKey(mol)[:14]


def test_a_permanent_cation_is_searched_as_if_it_were_protonated():
    choline = standardise("C[N+](C)(C)CCO.[Cl-]")
    assert (choline.formula, choline.charge) == ("C5H14NO", 1)
    assert choline.search_mass == pytest.approx(104.10699 - 1.00728, abs=1e-4)


@pytest.mark.parametrize(
    ("smiles", "reason"),
    [
        ("", "no SMILES"),
        ("C1CC", "invalid SMILES"),
        ("CC O", "invalid SMILES"),
        ("CC\u2013O", "invalid SMILES"),
        ("C(C)(C)(C)(C)C", "invalid SMILES"),
        ("*CC", "R group"),
        ("[Na+].[Cl-]", "no carbon"),
        ("C[Hg]C", "unsupported element Hg"),
        ("[13CH4]", "isotope label"),
        ("C" * 251, "more than 250 heavy atoms"),
        ("C" * 6000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_stored_has_a_reason(smiles, reason):
    with pytest.raises(RejectedStructure, match=reason):
        standardise(smiles)


def test_real_structures_are_settled_in_one_pass_and_keep_the_competitions_key(shared_data):
    import pyarrow.parquet as pq

    texts = pq.read_table(shared_data / "structures" / "natural_products.parquet")["smiles"].to_pylist()[::200]
    redrawn = 0
    for text in texts:
        try:
            structure = standardise(text)
        except RejectedStructure:
            continue
        assert standardise(structure.smiles).smiles == structure.smiles
        if "." not in text and structure.heavy_atoms < 30 and Chem.CanonSmiles(text, useChiral=0) != structure.smiles:
            redrawn += 1
            assert metric_key(text) == metric_key(structure.smiles)
    assert redrawn > 10
