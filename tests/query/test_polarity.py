import pytest

from atlas import Atlas, AtlasError, explain
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe


@pytest.fixture(scope="module")
def atlas(small_atlas):
    return Atlas.open(small_atlas)


def mzmine_file(atlas, ion_type, path, count=12):
    """Stored predictions as MZmine exports features: positive charges whatever the mode. Gives their SMILES."""
    rows = atlas.sql("FROM spectra WHERE ion_type = ? ORDER BY hash(smiles) LIMIT ?", [ion_type, count]).to_pylist()
    path.write_text(
        "".join(
            f"BEGIN IONS\nFEATURE_ID={number}\nPEPMASS={row['precursor_mz']:.5f}\nCHARGE=1+\nMSLEVEL=2\n"
            + "".join(f"{mz:.5f} {height**2}\n" for mz, height in zip(row["mz"], row["intensity"], strict=True))
            + "END IONS\n\n"
            for number, row in enumerate(rows, 1)
        )
    )
    return [row["smiles"] for row in rows]


def firsts(ranked):
    return ranked.to_pandas().query("rank == 1")


def test_each_file_is_read_in_the_mode_of_its_fragments(atlas, tmp_path, caplog):
    answers = mzmine_file(atlas, "[M-H]-", tmp_path / "a.mgf") + mzmine_file(atlas, "[M+H]+", tmp_path / "b.mgf")
    best = firsts(atlas.rank(tmp_path, channels="predicted"))
    assert best.ion_type.tolist() == ["[M-H]-"] * 12 + ["[M+H]+"] * 12
    assert (best.smiles == answers).mean() > 0.8
    assert "a.mgf gives positive charges" in caplog.text
    assert "b.mgf gives" not in caplog.text
    assert (firsts(atlas.search(tmp_path)).smiles == answers).mean() > 0.8


def test_one_explained_molecule_takes_the_mode_of_its_whole_file(atlas, tmp_path):
    mzmine_file(atlas, "[M-H]-", tmp_path / "a.mgf")
    assert explain(atlas, tmp_path / "a.mgf", molecules=["3"])["3"].measured[0].adduct == "[M-H]-"


def test_repeats_of_one_ion_do_not_overrule_a_file(atlas, tmp_path):
    mzmine_file(atlas, "[M-H]-", path := tmp_path / "a.mgf", count=1)
    path.write_text(path.read_text() * 8)
    assert "[M-H]-" not in atlas.rank(path)["ion_type"].to_pylist()


def test_a_stated_mode_overrules_the_file_and_the_fragments(atlas, tmp_path):
    mzmine_file(atlas, "[M-H]-", tmp_path / "one.mgf", count=1)
    assert firsts(atlas.rank(tmp_path / "one.mgf", ion_mode="Negative")).adduct.tolist() == ["[M-H]-"]
    mzmine_file(atlas, "[M-H]-", tmp_path / "many.mgf")
    assert "[M-H]-" not in atlas.rank(tmp_path / "many.mgf", ion_mode="positive")["ion_type"].to_pylist()
    with pytest.raises(AtlasError, match="positive or negative"):
        atlas.rank(tmp_path / "one.mgf", ion_mode="both")


def test_an_atlas_built_near_such_a_file_holds_its_answers(atlas, examples, tmp_path):
    answers = mzmine_file(atlas, "[M-H]-", tmp_path / "a.mgf")
    recipe = Recipe.of(examples / "compounds.csv", near=tmp_path / "a.mgf", predict=False, workers=1)
    build_atlas(tmp_path / "near", recipe)
    assert Atlas.open(tmp_path / "near").get(answers)["smiles"].to_pylist() == answers
