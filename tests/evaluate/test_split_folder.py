import json
import shutil
from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rdkit import Chem
from rdkit.Chem.rdMolDescriptors import CalcMolFormula
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from atlas.errors import AtlasError
from atlas.evaluate.split_folder import verify_split, write_split
from atlas.formats.spectra import read_spectra
from atlas.formats.tables import read_table

RINGS = [f"C1{'C' * size}{atom}1" for size in range(1, 13) for atom in "CNOS"]
MOLECULES = [side + ring for ring, side in product(RINGS, ["OCC", "COC", "NCC"])]
SIDES = ("train", "validation", "test")


@pytest.fixture
def source(tmp_path):
    """Simulated spectra. The first two of each ion are one measurement, deposited twice."""
    random = np.random.default_rng(0)
    rows = []
    for smiles, adduct in product(MOLECULES, ["[M+H]+", "[M-H]-", "[M+Na]+"]):
        peaks = np.sort(random.uniform(40, 90, (3, 4))).tolist()
        for mzs, energy in zip([peaks[0], *peaks], [20, 20, 20, 40], strict=True):
            spectrum = {"mzs": mzs, "intensities": [1, 2, 3, 4], "collision_energy": f"{energy} eV"}
            rows.append({"smiles": smiles, "adduct": adduct, "precursor_mz": 300.1234, **spectrum})
    rows[0]["smiles"] = "not a structure"
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "spectra.parquet")
    return tmp_path / "spectra.parquet"


def fold(folder, name):
    return read_spectra(folder / f"{name}.fold.json").to_pydict()


def plant(folder, name, rows):
    path = folder / f"{name}.fold.json"
    pointers = json.loads(path.read_text())
    path.write_text(json.dumps(pointers | {"rows": pointers["rows"] + rows}))


@pytest.mark.parametrize(
    ("kind", "group"),
    [("formula", lambda smiles: CalcMolFormula(Chem.MolFromSmiles(smiles))), ("scaffold", MurckoScaffoldSmiles)],
)
def test_folds_are_disjoint_and_account_for_every_row(source, kind, group):
    folder = source.parent / "split"
    manifest = write_split(source, folder, kind=kind)
    folds = [fold(folder, side) for side in SIDES]
    assert sorted(row for part in folds for row in part["row"]) == list(range(1, manifest.source_rows))
    assert manifest.left_out == {"invalid SMILES": 1}
    assert 0.65 < len(folds[0]["row"]) / manifest.source_rows < 0.9
    for first, second in combinations(folds, 2):
        assert set(map(group, set(first["smiles"]))).isdisjoint(map(group, set(second["smiles"])))
    assert read_table(folder / "test.answers.csv", {"molecule_id": ()})[0].to_pylist() == folds[2]["molecule_id"]
    assert verify_split(folder) == manifest


@pytest.mark.parametrize("kind", ["search", "cross-energy"])
def test_each_held_out_compound_has_one_query_and_other_spectra_in_the_library(source, kind):
    folder = source.parent / "split"
    write_split(source, folder, kind=kind)
    test, queries, library = (fold(folder, f"negative_{name}") for name in ("test", "test_queries", "library"))
    assert sorted(queries["smiles"]) == sorted(set(test["smiles"]))
    assert set(test["smiles"]).isdisjoint(fold(folder, "train")["smiles"])
    assert set(library["adduct"]) == {"[M-H]-"}
    assert set(library["smiles"]) == set(MOLECULES)
    assert not [mzs for mzs in queries["mzs"] if mzs in library["mzs"]]
    stored = list(zip(library["smiles"], library["collision_energies_ev"], strict=True))
    asked = zip(queries["smiles"], queries["collision_energies_ev"], strict=True)
    assert any(query in stored for query in asked) == (kind == "search")

    verify_split(folder)
    plant(folder, "negative_library", queries["row"][:1])
    with pytest.raises(AtlasError, match="very spectrum is in the library: 1"):
        verify_split(folder)


def test_a_seed_freezes_the_split_and_it_moves_with_its_source(source, tmp_path_factory):
    files = [
        write_split(source, source.parent / name, seed=seed).files for name, seed in zip("abc", [1, 1, 2], strict=True)
    ]
    assert files[0] == files[1] != files[2]
    moved = shutil.move(source.parent, tmp_path_factory.mktemp("else, where") / "data")
    assert verify_split(moved / "a").files == files[0]
    with pytest.raises(AtlasError, match="never overwritten"):
        write_split(moved / source.name, moved / "a")


def test_the_verifier_catches_a_planted_leak(source):
    folder = source.parent / "split"
    write_split(source, folder)
    plant(folder, "train", fold(folder, "test")["row"][:1])
    with pytest.raises(AtlasError, match=r"(?s)train.fold.json .*changed.*train and test share molecules: 1.*formulas"):
        verify_split(folder)


def test_a_changed_source_is_caught_by_the_verifier_and_by_readers(source):
    folder = source.parent / "split"
    write_split(source, folder)
    pq.write_table(pq.read_table(source).slice(1), source)
    for use in (lambda: verify_split(folder), lambda: fold(folder, "test")):
        with pytest.raises(AtlasError, match=r"spectra.parquet has changed"):
            use()


def test_a_files_own_folds_are_kept_and_their_tautomer_leak_is_named(tmp_path):
    labels = [("CC(=O)CO", "Train"), ("CC(O)C=O", "test"), ("C=CCCO", "train"), ("CC=CCO", "../val"), ("CCO", "")]
    lines = [f'"50.01,60.02"\t"1,2"\t75.0441\t[M+H]+\t{smiles}\t{name}\n' for smiles, name in labels]
    (tmp_path / "own.tsv").write_text("mzs\tintensities\tprecursor_mz\tadduct\tsmiles\tfold\n" + "".join(lines))
    manifest = write_split(tmp_path / "own.tsv", tmp_path / "split", kind="column")
    assert {name: size.spectra for name, size in manifest.folds.items()} == {"_val": 1, "test": 1, "train": 2}
    assert manifest.leaks == ["test and train share tautomers: 1, such as CC(=O)CO"]
    with pytest.raises(AtlasError, match="share tautomers"):
        verify_split(tmp_path / "split")


def test_a_file_without_folds_is_refused(source):
    with pytest.raises(AtlasError, match="no value in a 'fold' column"):
        write_split(source, source.parent / "split", kind="column")
    assert not (source.parent / "split").exists()
