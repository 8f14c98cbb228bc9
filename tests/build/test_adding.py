import shutil

import pyarrow.parquet as pq
import pytest
from building import snapshot, stored, write_compounds

from atlas.build.pipeline import add_to_atlas, build_atlas
from atlas.build.recipe import Recipe
from atlas.errors import AtlasError
from atlas.store.reader import Store
from atlas.store.verify import verify_atlas

PHENOL, ENONE, ITS_TAUTOMER = "Oc1ccccc1", "CCC=CC(C)=O", "CC=CCC(C)=O"


def spectrum(smiles, precursor, peaks, adduct="[M+H]+"):
    lines = [f"PEPMASS={precursor}", f"SMILES={smiles}", f"ADDUCT={adduct}" * bool(adduct)]
    return "\n".join(["BEGIN IONS", *lines, *(f"{mz} {height}" for mz, height in peaks), "END IONS\n"])


@pytest.fixture
def atlas(tmp_path):
    source = write_compounds(tmp_path / "first.csv", [("F1", PHENOL), ("F2", ENONE)])
    build_atlas(tmp_path / "atlas", Recipe.of(source, workers=1, indexes=False))
    return tmp_path / "atlas"


def test_a_new_tier_stores_only_new_structures_and_old_readers_keep_their_view(atlas, tmp_path):
    old, before = Store.open(atlas), snapshot(atlas / "tiers")
    (source := tmp_path / "second.csv").write_text(
        f"id,smiles,patent_count\nS1,{ITS_TAUTOMER},7\nS2,CCO,8\nS3,{PHENOL},9\n"
    )
    (tier,) = add_to_atlas(atlas, Recipe.of(source, weight=0.1, workers=1)).made
    assert (dict(tier.accounting), tier.weight) == ({"rows_in": 3, "kept": 1, "merged": 2, "rejected": 0}, 0.1)
    assert before.items() <= snapshot(atlas / "tiers").items()

    new = Store.open(atlas)
    assert new.structures.read_windows([0], [200], ["tier", "patent_count"]).select([0, 1]).to_pydict() == {
        "tier": ["second", "first", "first"],
        "patent_count": [8, None, None],
    }
    shared = [(row["structure_id"], row["identifiers"], row["patent_count"]) for row in stored(atlas, "shared")]
    assert shared == [(0, ["S3"], 9), (1, ["S1"], 7)]
    assert new.find(["S1", "S2"], identifiers=True)[1].tolist() == [1, 2]
    assert old.structures.read_all(["smiles"])[0].to_pylist() == [PHENOL, ENONE]
    assert not verify_atlas(atlas)


def test_a_tier_of_only_known_structures_has_no_shard(atlas, tmp_path):
    (tier,) = add_to_atlas(atlas, Recipe.of(shutil.copy(tmp_path / "first.csv", tmp_path / "again.csv"))).made
    assert (tier.shards, tier.accounting.merged, verify_atlas(atlas)) == ([], 2, {})


def test_a_failed_add_leaves_the_atlas_as_it_was(atlas, tmp_path):
    before = snapshot(atlas)
    (tmp_path / "library.mgf").write_text("nothing to see\n")
    more = write_compounds(tmp_path / "more.csv", [("M", "CCO")])
    for options, message in [({"library": tmp_path / "library.mgf"}, "library.mgf"), ({"tier": "first"}, "--tier")]:
        with pytest.raises(AtlasError, match=message):
            add_to_atlas(atlas, Recipe.of(more, **options))
    assert snapshot(atlas) == before


def test_a_library_has_one_merged_spectrum_for_each_compound_and_adduct(atlas, tmp_path):
    (library := tmp_path / "lab.mgf").write_text(
        spectrum(PHENOL, 95.0491, [(77.0386, 400), (95.0491, 900)])
        + spectrum("c1ccccc1O", 95.05, [(77.0386, 3), (51.0229, 1)], adduct=None)
        + spectrum(PHENOL, 93.0346, [(65.0397, 5)], "[M-H]-")
        + spectrum(ITS_TAUTOMER, 99.0804, [(43.0178, 5)])
        + spectrum(PHENOL, 95.0491, [(39.0, 5), (51.0, 5), (77.0, 5)])
        + spectrum(PHENOL, 195.0877, [(77.0386, 5)])
        + spectrum("C1CC", 95.0491, [(77.0386, 5)])
    )
    (made,) = add_to_atlas(atlas, Recipe.of(library=library, workers=1)).made
    assert dict(made.accounting) == {"rows_in": 7, "kept": 3, "merged": 1, "rejected": 3}
    store = Store.open(atlas)
    rows = store.library.read_all(store.library.schema.names).to_pylist()
    assert [(row["adduct"], row["spectrum_count"]) for row in rows] == [("[M-H]-", 1), ("[M+H]+", 2), ("[M+H]+", 1)]
    # Each spectrum gives a total of one: 0.25 at m/z 51 against 1 + 0.75 at 77.
    assert rows[1]["mz"] == pytest.approx([51.0229, 77.0386], abs=1e-4)
    assert rows[1]["intensity"] == pytest.approx([(0.25 / 1.75) ** 0.5, 1], abs=0.003)
    assert rows[2]["inchikey14"] == stored(atlas)[1]["inchikey14"]
    reasons = pq.read_table(store.root / "libraries/lab/rejected.parquet").sort_by("row")["reason"].to_pylist()
    assert [reason.split()[1] for reason in reasons] == ["resolution,", "precursor", "SMILES"]
    assert not verify_atlas(atlas)


def test_other_predictors_stand_side_by_side(tmp_path):
    (first := tmp_path / "iceberg.mgf").write_text(
        spectrum(ITS_TAUTOMER, 99.0804, [(43.0178, 1), (81.0699, 3)])
        + spectrum(ENONE, 99.0804, [(43.0178, 8)])
        + spectrum(ENONE, 116.107, [(43.0178, 8)], "[M+NH4]+")
        + spectrum("CCO", 47.0491, [(29.0386, 1)])
    )
    (second := tmp_path / "other.mgf").write_text(spectrum(PHENOL, 93.0346, [(65.0397, 5)], "[M-H]-"))
    source = write_compounds(tmp_path / "in.csv", [("F1", PHENOL), ("F2", ENONE)])
    recipe = Recipe.of(source, predictions=[first, f"CFM-ID={second}"], workers=1)
    (tier,) = build_atlas(tmp_path / "atlas", recipe).made
    assert tier.predictors == ["atlas", "iceberg", "cfm_id"]
    assert dict(tier.predictions["iceberg"]) == {"rows_in": 4, "kept": 1, "merged": 1, "rejected": 2}
    phenol, enone = stored(tmp_path / "atlas")
    assert enone["iceberg_m_plus_h_intensity"] == pytest.approx([1, (0.75 / 1.25) ** 0.5], abs=0.003)
    assert (phenol["iceberg_m_plus_h_mz"], phenol["cfm_id_m_minus_h_intensity"]) == (None, [1])
    assert not verify_atlas(tmp_path / "atlas")

    build_atlas(tmp_path / "alone", Recipe.of(predictions=first, predict=False, workers=1))
    assert [len(row["iceberg_m_plus_h_mz"]) for row in stored(tmp_path / "alone")] == [1, 2]
