import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from building import esters, snapshot, stored, table_hashes, write_compounds

from atlas.build import pipeline
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.errors import AtlasError
from atlas.models.folder import BUNDLED
from atlas.store.manifest import read_manifest
from atlas.store.reader import Store
from atlas.store.schemas import spectrum_columns

MESSY = """identifier,name,smiles,PubMed_Count,Formula
A1,Paracetamol,CC(=O)Nc1ccc(O)cc1,10,first
A2,Acetaminophen,Oc1ccc(N=C(C)O)cc1,30,second
A3,Paracetamol,CC(=O)Nc1ccc([O-])cc1.[Na+],,
B1,Dienone,O=C1C=CC=CC1,1,
B2,Phenol,Oc1ccccc1,2,
C1,Choline,C[N+](C)(C)CCO.[Cl-],3,
X1,Broken,C1CC,4,
X2,Markush,*CC,5,
X3,Blank,,6,
"""


def build(folder, *structures, **options):
    return build_atlas(folder, Recipe.of(structures, workers=1, **options)).manifest


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("messy") / "an atlas, [new] 'one' tier=2"
    (source := folder.parent / "My Compounds.csv").write_text(MESSY)
    build(folder, source, keep=["formula"])
    return folder


def test_duplicates_merge_and_keep_all_that_their_rows_say(messy):
    columns = ("smiles", "identifiers", "name", "other_names", "pubmed_count", "source_formula", "charge")
    assert [tuple(row[name] for name in columns) for row in stored(messy)] == [
        ("Oc1ccccc1", ["B1", "B2"], "Dienone", ["Phenol"], 2, None, 0),
        ("C[N+](C)(C)CCO", ["C1"], "Choline", [], 3, None, 1),
        ("CC(=O)Nc1ccc(O)cc1", ["A1", "A2", "A3"], "Paracetamol", ["Acetaminophen"], 30, "first", 0),
    ]


def test_every_row_is_accounted_for(messy):
    (tier,) = read_manifest(messy).tiers
    assert (tier.name, dict(tier.accounting)) == ("my_compounds", {"rows_in": 9, "kept": 3, "merged": 3, "rejected": 3})
    assert [(row["row"], row["identifier"], row["smiles"], row["reason"]) for row in stored(messy, "rejected")] == [
        (6, "X1", "C1CC", "invalid SMILES"),
        (7, "X2", "*CC", "R group or unknown atom"),
        (8, "X3", None, "no structure given"),
    ]


def test_structures_are_found_as_their_sources_wrote_them(messy):
    store = Store.open(messy)
    positions, ids = store.find(["Oc1ccc(N=C(C)O)cc1", "A2", "O=C1C=CC=CC1", "ISWSIDIOOBJBQZ"])
    assert (positions.tolist(), ids.tolist()) == ([0, 2, 3], [2, 0, 0])
    assert store.find(["A2"], identifiers=True)[1].tolist() == [2]


def test_the_folder_is_portable(messy):
    assert subprocess.run(["sha256sum", "--quiet", "-c", "checksums.sha256"], cwd=messy).returncode == 0
    files = {path.relative_to(messy).as_posix(): path for path in messy.rglob("*") if path.is_file()}
    assert set(files) == {*read_manifest(messy).files, "manifest.json", "manifest.backup.json", "checksums.sha256"}
    assert not [name for name, path in files.items() if str(messy.parent).encode() in path.read_bytes()]


def test_a_compound_gets_one_spectrum_whatever_its_drawing(messy, tmp_path):
    build(tmp_path / "atlas", write_compounds(tmp_path / "in.csv", [("P", "Cl.c1cc(O)ccc1N=C(O)C")]), indexes=False)
    (alone,), among_others = stored(tmp_path / "atlas"), stored(messy)[-1]
    for ion_type in ("[M+H]+", "[M-H]-", "[M+Na]+"):
        mz, intensity = spectrum_columns("atlas", ion_type)
        assert 1 < len(alone[mz]) <= 50 and max(alone[intensity]) == 1
        assert alone[mz] == pytest.approx(among_others[mz], abs=1e-4)
        assert alone[intensity] == pytest.approx(among_others[intensity], abs=0.005)


def test_shards_are_sorted_balanced_and_the_same_for_any_number_of_workers(tmp_path):
    source = write_compounds(tmp_path / "in.csv", esters(240) * 10)
    (tier,) = build(tmp_path / "one", source, shard_rows=60, predict=False).tiers
    build_atlas(tmp_path / "two", Recipe.of(source, shard_rows=60, predict=False, workers=2))
    assert table_hashes(tmp_path / "one") == table_hashes(tmp_path / "two")
    rows = stored(tmp_path / "one")
    assert sorted(row["identifiers"][0] for row in rows) == sorted(name for name, _ in esters(240))
    assert np.all(np.diff([row["search_mass"] for row in rows]) >= 0)
    assert len({row["structure_id"] for row in rows}) == 240
    assert len(tier.shards) == 4 and tier.shards[0].rows > tier.shards[-1].rows > 40


def test_filters_reject_with_their_reason(tmp_path):
    (queries := tmp_path / "q.mgf").write_text(
        "".join(f"BEGIN IONS\nPEPMASS={mz}\nADDUCT=[M+H]+\n50.1 1\nEND IONS\n" for mz in (95.0491, 113.0153, 47.0491))
    )
    rows = [("phenol", "Oc1ccccc1"), ("chloro", "Clc1ccccc1"), ("ethanol", "CCO"), ("aniline", "Nc1ccccc1")]
    source = write_compounds(tmp_path / "in.csv", rows)
    build(tmp_path / "atlas", source, near=queries, min_mass=50, elements=["n", "O"], predict=False)
    assert [row["identifiers"] for row in stored(tmp_path / "atlas")] == [["phenol"]]
    assert [row["reason"] for row in stored(tmp_path / "atlas", "rejected")] == [
        "outside the recipe's elements",
        "outside the recipe's mass range",
        "outside the mass windows of the queries",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,smiles\n", "no structures"),
        ("id,mass\n1,2\n", "SMILES"),
        ("id,smiles\n1,C1CC\n", r"No row of in.csv can be stored: invalid SMILES \(1\)"),
    ],
)
def test_an_unusable_input_gets_a_message_and_leaves_nothing(tmp_path, content, message):
    (tmp_path / "in.csv").write_text(content)
    with pytest.raises(AtlasError, match=message):
        build(tmp_path / "atlas", tmp_path / "in.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "model/weights.txt"])
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, examples, cli, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = snapshot(tmp_path)
    for output in (tmp_path, tmp_path / name):
        assert "already holds" in cli("build", examples / "compounds.csv", "-o", output, "--restart", fails=True).err
    assert snapshot(tmp_path) == before


def test_a_finished_atlas_is_never_changed_by_another_build(small_atlas, examples, tmp_path, cli):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    before = snapshot(atlas)
    assert "nothing to do" in cli("build", examples / "compounds.csv", "-o", atlas).out
    edited = write_compounds(tmp_path / "compounds.csv", esters(2))
    assert "differs in structures" in cli("build", edited, "-o", atlas, "--restart", fails=True).err
    assert "atlas add" in cli("build", edited, "--tier", "more", "-o", atlas, fails=True).err
    (model := shutil.copytree(BUNDLED, tmp_path / "model")).joinpath("notes.md").write_text("retrained")
    assert "model" in cli("build", examples / "compounds.csv", "--model", model, "-o", atlas, fails=True).err
    assert snapshot(atlas) == before


def test_the_command_that_built_an_atlas_still_repairs_it_after_an_upgrade(
    small_atlas, examples, tmp_path, cli, monkeypatch
):
    atlas = shutil.copytree(small_atlas, tmp_path / "atlas")
    (newer := shutil.copytree(BUNDLED, tmp_path / "model")).joinpath("notes.md").write_text("retrained")
    monkeypatch.setattr(pipeline, "BUNDLED", newer)
    monkeypatch.setattr(pipeline, "EARLIER_BUNDLES", {Store.open(atlas).manifest.model_sha256})
    (shard := atlas / "tiers/compounds/shard-00000.parquet").unlink()
    assert "Repaired" in cli("build", examples / "compounds.csv", "-o", atlas).out
    assert shard.read_bytes() == (small_atlas / shard.relative_to(atlas)).read_bytes()


def test_info_shows_the_account_and_the_reasons(messy, cli):
    words = " ".join(cli("info", messy).out.split())
    assert "tier my_compounds 9 3 3 3" in words and "invalid SMILES 1" in words
    assert json.loads(cli("info", messy, "--json").out)["format_version"] == 1
    assert "not an atlas" in cli("info", messy.parent, fails=True).err


def test_a_dry_run_scales_a_sample_and_writes_nothing(tmp_path, cli):
    source = write_compounds(tmp_path / "in.csv", [(f"{n}", "C1") for n in range(5000)] + esters(1000))
    out = cli("build", source, "-o", tmp_path / "atlas", "--dry-run", "--no-predict").out
    assert "6,000 rows" in out and "core-hours" in out
    assert 800 < int(out.split("up to ")[1].split()[0].replace(",", "")) < 1200
    assert not (tmp_path / "atlas").exists()


def test_a_script_with_no_main_guard_builds_and_loads_no_native_library(tmp_path):
    write_compounds(tmp_path / "in.csv", esters(3))
    (tmp_path / "script.py").write_text(
        "import sys\nfrom atlas.build.pipeline import build_atlas\nfrom atlas.build.recipe import Recipe\n"
        "print(build_atlas('atlas', Recipe.of('in.csv')).made[0].rows, {'torch', 'faiss'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "3 set()\n"
