import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from rdkit import Chem

from atlas import AtlasError, read_spectra
from atlas.chem.adducts import DEFAULT_ION_TYPES
from atlas.chem.elements import ELECTRON_MASS
from atlas.chem.formulas import formula_mass, parse_formula
from atlas.models.predictor import Predictor
from atlas.structures.standardise import standardise

CAFFEINE = "Cn1c(=O)c2c(ncn2C)n(C)c1=O"
COSMOSIIN = "O=c1cc(-c2ccc(O)cc2)oc2cc(OC3OC(CO)C(O)C(O)C3O)cc(O)c12"


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(device="cpu")


def strongest(predictor, smiles, ion_type, count, **options):
    table = predictor.annotate(smiles, ion_type, **options).sort_by([("intensity", "descending")])
    return table["formula"].to_pylist()[:count]


def test_textbook_fragments_are_among_the_strongest(predictor):
    assert {"C6H8N3O+", "C5H8N3+"} <= set(strongest(predictor, CAFFEINE, "[M+H]+", 4))
    assert strongest(predictor, COSMOSIIN, "[M+H]+", 1) == ["C15H11O5+"]
    assert {"C15H9O5-", "C15H8O5-"} <= set(strongest(predictor, COSMOSIIN, "[M-H]-", 3))
    assert "C15H10NaO5+" in strongest(predictor, COSMOSIIN, "[M+Na]+", 2)


@pytest.mark.parametrize("ion_type", DEFAULT_ION_TYPES)
def test_peaks_have_the_exact_masses_of_their_formulas(predictor, ion_type):
    table = predictor.annotate(COSMOSIIN, ion_type)
    electron = ELECTRON_MASS if ion_type.endswith("-") else -ELECTRON_MASS
    expected = [formula_mass(parse_formula(formula[:-1])) + electron for formula in table["formula"].to_pylist()]
    assert table["mz"].to_pylist() == pytest.approx(expected, rel=1e-7)
    assert predictor.predict([COSMOSIIN])[ion_type].mz == pytest.approx(expected, rel=1e-7)


def test_a_peaks_fragment_has_the_heavy_atoms_of_its_formula(predictor):
    symbols = [atom.GetSymbol() for atom in Chem.MolFromSmiles(COSMOSIIN).GetAtoms()]
    explained = [peak for peak in predictor.annotate(COSMOSIIN, "[M+H]+").to_pylist() if peak["atoms"]]
    assert len(explained) > 10
    for peak in explained:
        formula = parse_formula(peak["formula"][:-1])
        drawn = [symbols[atom] for atom in peak["atoms"]]
        assert (drawn.count("C"), drawn.count("O")) == (formula.get("C", 0), formula.get("O", 0))


def test_atom_order_salt_form_and_amide_drawing_do_not_matter(predictor):
    acid = "CC(=O)NC(Cc1ccccc1)C(=O)O"
    drawings = [*Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(acid), 4, randomSeed=1)]
    drawings += ["CC(=O)N[C@@H](Cc1ccccc1)C(=O)[O-].[Na+]", "CC(O)=NC(Cc1ccccc1)C(=O)O"]
    expected = predictor.predict([standardise(acid).smiles])
    for drawing in drawings:
        np.testing.assert_equal(predictor.predict([standardise(drawing).smiles]), expected)


def test_a_spectrum_does_not_depend_on_its_batch(predictor):
    alone = predictor.predict([CAFFEINE], top=10)["[M+H]+"]
    among = predictor.predict([COSMOSIIN, CAFFEINE, "CCO"], top=10)["[M+H]+"].take(np.array([1]))
    assert among.mz.tolist() == alone.mz.tolist()
    assert among.intensity == pytest.approx(alone.intensity, abs=0.02)


def test_more_energy_gives_lighter_fragments(predictor):
    spectra = [predictor.predict([COSMOSIIN], energies_ev=[energy])["[M+H]+"] for energy in (10, 40, 80)]
    gentle, middling, harsh = (np.average(peaks.mz, weights=peaks.intensity) for peaks in spectra)
    assert gentle > middling > harsh


@pytest.mark.parametrize(
    "smiles",
    [
        "C", "OB(O)c1ccccc1", "C[Si](C)(C)OCC", "C[Se]CCC(N)C(=O)O", "C[As+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CCO",
        "FC(F)(F)" + "C(F)(F)" * 20 + "S(=O)(=O)O", "N" + "C(C)C(=O)N" * 48 + "C", "C1" + "CO" * 120 + "C1",
    ],
    ids=lambda smiles: smiles[:24],
)  # fmt: skip
def test_odd_and_huge_molecules_get_proper_spectra(predictor, smiles):
    structure = standardise(smiles)
    for peaks in predictor.predict([structure.smiles]).values():
        assert 1 <= len(peaks.mz) <= 50
        assert peaks.intensity.max() == 1
        assert (np.diff(peaks.mz) >= 0).all()
        assert peaks.mz[0] > 0
        assert peaks.mz[-1] < structure.mass + 23


def test_saved_weights_predict_the_same(predictor, tmp_path):
    predictor.save(tmp_path)
    np.testing.assert_equal(Predictor.load(tmp_path, device="cpu").predict([CAFFEINE]), predictor.predict([CAFFEINE]))


def test_a_missing_model_and_an_unknown_device_are_named(tmp_path):
    with pytest.raises(AtlasError, match=r"predictor\.safetensors is missing"):
        Predictor.load(tmp_path)
    with pytest.raises(AtlasError, match="not a device"):
        Predictor.load(device="gpu0")


def test_the_command_prints_formulas_and_fragments(cli):
    lines = cli("predict", CAFFEINE, "--adduct", "M+H", "--energy", 35).out.splitlines()
    assert lines[0].endswith("[M+H]+  m/z 195.0877")
    assert any(line.split()[::2] == ["138.0662", "C6H8N3O+"] and len(line.split()) == 4 for line in lines)


def test_the_command_writes_files_and_lists_what_it_left_out(cli, tmp_path):
    (tmp_path / "in.csv").write_text(f"name,smiles\ncaffeine,{CAFFEINE}\nbroken,C1CC\ncholine,C[N+](C)(C)CCO\n")
    result = cli("predict", tmp_path / "in.csv", "-o", tmp_path / "out.mgf", "--adduct", "[M+H]+")
    assert "record 2" in result.err
    spectra = read_spectra(tmp_path / "out.mgf")
    assert spectra["adduct"].to_pylist() == ["[M+H]+", "[M]+"]
    assert spectra["precursor_mz"].to_pylist() == pytest.approx([195.0877, 104.1070], abs=1e-4)

    cli("predict", tmp_path / "in.csv", "-o", tmp_path / "out.parquet", "--annotate")
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert len(rows) == 6
    assert all(len(row["mzs"]) == len(row["peak_formulas"]) == len(row["peak_atoms"]) for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["C1CC"], "neither a file nor a usable SMILES"),
        (["absent.csv"], "absent.csv"),
        (["CCO", "--adduct", "M+K"], "no ion type"),
    ],
)
def test_the_command_explains_bad_input(cli, arguments, message):
    assert message in cli("predict", *arguments, fails=True).err


def test_stored_weights_of_format_2_still_predict_what_they_did():
    """Two tiny, untrained networks that release 0.2.0 wrote. Never write them again."""
    folder = Path(__file__).parent / "format_2"
    peaks = Predictor.load(folder, device="cpu").predict(["CCOC(=O)c1ccc(N)cc1"], top=30)["[M+H]+"]
    now = {f"{mz:.4f}": height for mz, height in zip(peaks.mz, peaks.intensity, strict=True)}
    then = json.loads((folder / "benzocaine.json").read_text())
    assert {mz: now[mz] for mz in then} == pytest.approx(then, rel=0.1)
