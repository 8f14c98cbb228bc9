import numpy as np
import pytest

from atlas import Atlas, AtlasError


def test_windows_by_mz_and_formula(wide):
    by_formula = wide.window(formula="H28 C13 O2")
    assert (
        by_formula["smiles"].to_pylist()
        == wide.sql("SELECT smiles FROM structures WHERE formula = 'C13H28O2'")[0].to_pylist()
    )
    assert len(by_formula) > 5
    assert wide.window(mz=239.19815, adduct="M+Na", ppm=2) == by_formula
    assert len(wide.window(formula="C13H28O2", tiers="odd")) < len(by_formula)


def test_a_permanent_cation_is_found_as_either_ion(wide):
    cations = wide.window(formula="C16H36NO", columns="smiles,charge")
    assert set(cations["charge"].to_pylist()) == {1}
    for adduct in ("[M]+", "[M+H]+"):
        assert set(cations["smiles"].to_pylist()) <= set(wide.window(mz=258.2791, adduct=adduct)["smiles"].to_pylist())


def test_get_takes_any_kind_of_key(wide):
    row = wide.get("odd-0").to_pylist()[0]
    keys = [row["smiles"], "nothing-1", f"{row['inchikey14']}-UHFFFAOYSA-N", " OCCCCCCCCCC[C@H](O)C.O", "CCO", "odd-0"]
    found = wide.get(keys)
    assert found["query"].to_pylist() == keys
    own = row["structure_id"]
    assert found["structure_id"].to_pylist() == [own, None, own, own, None, own]
    assert len(wide.get([])) == 0


def test_similar_agrees_with_sql(wide):
    nearest = wide.similar("even-30", k=8)
    expected = wide.sql(
        "SELECT structure_id, tanimoto(fingerprint, $1) AS t FROM structures ORDER BY t DESC, 1 LIMIT 8",
        wide.get("even-30", columns="fingerprint")["fingerprint"].to_pylist(),
    )
    assert nearest["structure_id"] == expected["structure_id"]
    np.testing.assert_allclose(nearest["tanimoto"], expected["t"], atol=1e-6)
    assert wide.similar("CCCC(CCCCO)c1ccccc1", k=1)["smiles"][0].as_py().endswith("c1ccccc1")


def test_mistakes_are_explained(wide_folder):
    atlas = Atlas.open(wide_folder)
    for call in (
        lambda: atlas.window(),
        lambda: atlas.window(mz=100, adduct="plus"),
        lambda: atlas.window(formula="??"),
        lambda: atlas.window(200, columns="colour"),
        lambda: atlas.similar("no such thing"),
        lambda: atlas.sql("SELECT colour FROM structures"),
        lambda: Atlas.open(wide_folder, in_memory="third"),
    ):
        with pytest.raises(AtlasError):
            call()
    assert f"even {len(atlas.window(200, ppm=1e6, tiers='even')):,}" in repr(atlas)
