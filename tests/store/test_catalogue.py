import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from atlas import Atlas

EXAMPLES = sorted((Path(__file__).parents[2] / "query").glob("*.sql"))


@pytest.fixture(scope="module")
def moved(small_atlas, tmp_path_factory):
    return shutil.copytree(small_atlas, tmp_path_factory.mktemp("moved") / "it's here, [now] tier=x*" / "my atlas")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples_give_the_same_rows_in_a_stock_client_after_a_move(example, moved):
    rows = [tuple(row.values()) for row in Atlas.open(moved).sql(example.read_text()).to_pylist()]
    assert rows
    with duckdb.connect(moved / "catalogue.duckdb", read_only=True) as client:
        assert client.cursor().execute(example.read_text()).fetchall() == rows


def test_an_attached_catalogue_is_told_its_folder(moved):
    with duckdb.connect() as client:
        client.execute("SET VARIABLE atlas = ?", [str(moved)])
        client.execute(f"ATTACH '{str(moved).replace(chr(39), chr(39) * 2)}/catalogue.duckdb' AS atlas (READ_ONLY)")
        assert client.execute("SELECT count(*) FROM atlas.structures").fetchone() == (len(Atlas.open(moved)),)


def test_views_agree_with_each_other(small_atlas):
    atlas = Atlas.open(small_atlas)

    def value(query):
        return atlas.sql(query)[0][0].as_py()

    assert value("SELECT count(*) FROM spectra") == 3 * len(atlas)
    assert value("SELECT count(*) FROM peaks") == value("SELECT sum(len(mz)) FROM spectra")
    for macro, column, target in (("has_fragment(mz", "mz", 153.0182), ("has_loss(mz, precursor_mz", "loss", 18.0106)):
        by_macro = value(f"SELECT count(*) FROM spectra WHERE {macro}, {target}, tolerance_da := 0.1)")
        by_peaks = f"SELECT count(DISTINCT (structure_id, ion_type)) FROM peaks WHERE abs({column} - {target}) <= 0.1"
        assert by_macro == value(by_peaks) > 0
    sodiated = value("SELECT precursor_mz FROM spectra WHERE name = 'Apigenin' AND ion_type = '[M+Na]+'")
    assert sodiated == pytest.approx(293.04204, abs=1e-5)
    assert value("SELECT count(*) FROM library") == value("SELECT count(*) FROM rejected") == 0


def test_own_tables_can_be_joined_and_the_command_prints_csv(small_atlas, cli):
    joined = Atlas.open(small_atlas).sql(
        "SELECT formula FROM structures JOIN mine USING (name)", mine=pa.table({"name": ["Apigenin"]})
    )
    assert joined.to_pylist() == [{"formula": "C15H10O5"}]
    assert cli("sql", small_atlas, "SELECT '=1' AS text, [1, 2] AS list").out == '"text","list"\n"\'=1","1|2"\n'
    odd = "SELECT INTERVAL 1 DAY, [fingerprint], NULL, now(), uuid(), {'a': 1}, '01'::BIT, MAP {1: 2} FROM structures"
    assert len(cli("sql", small_atlas, f"{odd} LIMIT 1").out.splitlines()) == 2
    assert "colour" in cli("sql", small_atlas, "SELECT colour FROM structures", fails=True).err
