import csv
import multiprocessing
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from atlas import Atlas, read_spectra
from atlas.query import pooling

SHIFTS = {"[M+H]+": 1.00727645, "[M-H]-": -1.00727645, "[M+Na]+": 22.9892207, "[M+NH4]+": 18.03382555}
APIGENIN = "O=c1cc(-c2ccc(O)cc2)oc2cc(O)cc(O)c12"


@pytest.fixture
def atlas(small_atlas):
    return Atlas.open(small_atlas)


@pytest.fixture
def spectra(examples):
    return read_spectra(examples / "spectra.mgf")


@pytest.fixture
def apigenin(spectra):
    """Its [M+H]+ spectrum, with changes."""
    return lambda **changes: pa.Table.from_pylist([spectra.to_pylist()[0] | changes], spectra.schema)


def of(ranked, molecule_id):
    return ranked.filter(pc.field("molecule_id") == molecule_id)


@pytest.mark.parametrize("ppm", [10, 3000])
def test_windows_equal_a_brute_force_scan(wide, ppm, monkeypatch):
    monkeypatch.setattr(pooling, "BATCH_PAIRS", 300)
    stored = wide.sql("SELECT structure_id, search_mass FROM structures")
    ids, masses = stored[0].to_numpy(), stored[1].to_numpy()
    random = np.random.default_rng(ppm)
    centres = random.choice(masses[masses > 210], 60) * (1 + random.uniform(-1.3, 1.3, 60) * ppm * 1e-6)
    adducts = random.choice(list(SHIFTS), 60)
    queries = {
        "molecule_id": [f"m{row}" for row in range(60)],
        "adduct": adducts,
        "precursor_mz": centres + [SHIFTS[adduct] for adduct in adducts],
        "mzs": [[41.039]] * 60,
        "intensities": [[1.0]] * 60,
    }
    ranked = wide.rank(pa.table(queries), ppm=ppm, channels="predicted")
    assert ranked["molecule_id"].unique().to_pylist() == queries["molecule_id"]
    for name, centre in zip(queries["molecule_id"], centres, strict=True):
        expected = sorted(ids[np.abs(masses - centre) <= centre * ppm * 1e-6])
        assert sorted(of(ranked, name)["structure_id"].drop_null().to_pylist()) == expected
        assert sorted(wide.window(centre, ppm=ppm)["structure_id"].to_pylist()) == expected
    assert ranked["source_note"].drop_null().to_pylist() == [
        names[0] for names in ranked["identifiers"].drop_null().to_pylist()
    ]


def test_batches_and_memory_change_nothing(wide, wide_folder, wide_queries, monkeypatch):
    whole = Atlas.open(wide_folder).rank(wide_queries)
    monkeypatch.setattr(pooling, "BATCH_PAIRS", 100)
    pieces = wide.rank(wide_queries)
    assert pieces.select(["molecule_id", "rank", "smiles"]) == whole.select(["molecule_id", "rank", "smiles"])
    np.testing.assert_allclose(pieces["score"], whole["score"], atol=1e-4)


def test_ranks_follow_scores_and_top_cuts_them(atlas, spectra):
    ranked = atlas.rank(spectra)
    own = of(ranked, "example_01")
    assert own["rank"].to_pylist() == list(range(1, len(own) + 1))
    assert own["score"].to_pylist() == sorted(own["score"].to_pylist(), reverse=True)
    assert atlas.rank(spectra, top=2) == ranked.filter(pc.field("rank") <= 2)


def test_every_query_is_accounted_for(atlas, apigenin, caplog):
    queries = [
        apigenin(molecule_id="far", precursor_mz=2500.1234),
        apigenin(molecule_id="broken", precursor_mz=None, problem="no precursor"),
        apigenin(molecule_id="bare", mzs=[271.0601], intensities=[1]),
    ]
    ranked = atlas.rank(pa.concat_tables(queries))
    for name, note in (("far", "no candidate lies within 10 ppm"), ("broken", "no precursor"), ("bare", "no peak")):
        assert note in of(ranked, name)["note"][0].as_py()
        assert note in caplog.text
    assert ranked["rank"].to_pylist()[:3] == [None, None, 1]
    for alone in queries[:2]:
        assert atlas.rank(alone).schema == ranked.schema


def test_a_query_with_no_adduct_learns_which_one_fits(atlas, apigenin):
    for adduct in ("[M+H]+", "[M+Na]+", "[M+NH4]+"):
        precursor = 270.05282 + SHIFTS[adduct]
        guessed = atlas.rank(apigenin(adduct=None, precursor_mz=precursor)).filter(pc.field("formula") == "C15H10O5")
        stated = atlas.rank(apigenin(adduct=adduct, precursor_mz=precursor))
        assert set(guessed["adduct"].to_pylist()) == {adduct}
        assert guessed["smiles"] == stated["smiles"]
    assert stated["ion_type"][0].as_py() == "[M+H]+"


def test_a_permanent_cation_is_reported_as_such(wide):
    ranked = wide.rank(pa.table({"precursor_mz": [258.2791], "mzs": [[41.039]], "intensities": [[1.0]]}))
    assert set(ranked.filter(pc.field("charge") == 1)["adduct"].to_pylist()) == {"[M]+"}


def test_rounded_precursors_keep_their_answer_and_say_so(atlas, apigenin):
    for precursor in (271.0, 271.1, 271.06):
        ranked = atlas.rank(apigenin(precursor_mz=precursor))
        assert "Apigenin" in ranked["name"].to_pylist()
        assert "rounded" in ranked["note"][0].as_py()


def test_low_resolution_spectra_are_matched_loosely_with_no_confidence(atlas, apigenin):
    coarse = apigenin(molecule_id="trap", precursor_mz=271.1934, mzs=np.round(apigenin()["mzs"][0].as_py()))
    ranked = atlas.rank(pa.concat_tables([coarse, apigenin()]))
    trap = of(ranked, "trap")
    assert "Apigenin" in trap["name"].to_pylist()
    assert "--fragment-tolerance" in trap["note"][0].as_py()
    assert pc.max(trap["predicted_explained"]).as_py() > 0.3
    assert trap["confidence"].null_count == len(trap)
    assert of(ranked, "example_01")["confidence"].null_count == 0


def test_a_formula_holds_only_when_asked(atlas, apigenin):
    query = apigenin(formula="O5 C15 H10")
    assert len(atlas.rank(query, ppm=1e5)["formula"].unique()) > 1
    assert atlas.rank(query, ppm=1e5, hold_formula=True)["formula"].unique().to_pylist() == ["C15H10O5"]


def test_listed_candidates_are_merged_predicted_and_accounted_for(atlas, apigenin):
    redrawn, tautomer = "Oc1ccc(cc1)-c1cc(=O)c2c(O)cc(O)cc2o1", "O=C1C=CC(=C2C=C(O)c3c(O)cc(O)cc3O2)C=C1"
    new = "O=c1cc(-c2ccccc2O)oc2cc(O)cc(O)c12"
    listed = [APIGENIN, redrawn, tautomer, new, f"{new}.O", "C1CC"]
    candidates = pa.table({"molecule_id": ["example_01"] * 6 + ["stranger"], "smiles": [*listed, "CCO"]})
    ranked = atlas.rank(pa.concat_tables([apigenin(), apigenin(molecule_id="unlisted")]), candidates=candidates)
    rows = {tuple(row["given_smiles"] or ()): row for row in ranked.to_pylist()}
    assert rows.keys() == {tuple(listed[:3]), tuple(listed[3:5]), ("C1CC",), ()}
    assert rows[tuple(listed[:3])]["name"] == "Apigenin"
    assert rows[tuple(listed[3:5])]["structure_id"] is None
    assert rows[tuple(listed[3:5])]["predicted_score"] > 0
    assert "left out" in rows["C1CC",]["note"]
    assert rows[()]["molecule_id"] == "unlisted"


def test_candidates_predicted_on_the_fly_score_as_stored_ones(atlas, apigenin, tmp_path, cli):
    (tmp_path / "other.smi").write_text("CCO\n")
    cli("build", tmp_path / "other.smi", "-o", tmp_path / "other", "--workers", 1)
    candidates = atlas.rank(apigenin()).select(["molecule_id", "smiles"])
    stored, fresh = (each.rank(apigenin(), candidates=candidates) for each in (atlas, Atlas.open(tmp_path / "other")))
    assert fresh["smiles"] == stored["smiles"]
    np.testing.assert_allclose(fresh["score"], stored["score"], atol=0.02)


def first_smiles(atlas, spectra):
    return atlas.rank(spectra)["smiles"][0].as_py(), atlas.sql("SELECT count(*) FROM structures")[0][0].as_py()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_can_take_an_atlas(small_atlas, spectra, method):
    atlas = Atlas.open(small_atlas, in_memory=True)
    expected = first_smiles(atlas, spectra)[0]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(atlas.rank, (spectra,)).get(60)["smiles"][0].as_py() == expected
        assert pool.apply_async(atlas.sql, ("SELECT count(*) FROM structures",)).get(60)[0][0].as_py() == len(atlas)


def test_ranking_loads_nothing_heavy_and_writes_nothing(wide_folder, small_atlas, examples):
    before = sorted((path, path.stat().st_mtime_ns) for path in small_atlas.rglob("*"))
    script = (
        "import sys; from atlas import Atlas\n"
        "for folder in sys.argv[2:]: Atlas.open(folder).rank(sys.argv[1], ppm=1e4)\n"
        "assert not {'torch', 'rdkit', 'faiss', 'duckdb'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, examples / "spectra.mgf", small_atlas, wide_folder], check=True)
    assert sorted((path, path.stat().st_mtime_ns) for path in small_atlas.rglob("*")) == before


def test_the_command_writes_a_valid_submission(cli, small_atlas, examples, spectra, tmp_path):
    queries = examples / "spectra.mgf"
    cli("rank", small_atlas, queries, "-o", tmp_path / "ranked.csv", "--submission", tmp_path / "s.csv", "--ppm", 0.01)
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["molecule_id"] for row in rows] == spectra["molecule_id"].unique().to_pylist()
    assert all(row["smiles"] for row in rows)
    assert "example_01" in cli("rank", small_atlas, queries).out
    assert "example_01" in cli("search", small_atlas, queries, "--mode", "neutral-loss").out


def test_the_command_overwrites_no_input(cli, small_atlas, tmp_path):
    queries = tmp_path / "test.csv"
    assert "is an input" in cli("rank", small_atlas, queries, "-o", queries, fails=True).err
    assert "inside the atlas" in cli("sql", small_atlas, "SELECT 1", "-o", small_atlas / "x.csv", fails=True).err
