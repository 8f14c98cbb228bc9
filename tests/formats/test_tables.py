import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from spectrum_texts import saved
from table_variants import VARIANTS

from atlas.errors import AtlasError
from atlas.formats.submission import read_submission, write_submission
from atlas.formats.tables import read_candidates, read_table, write_batches, write_table

CANDIDATES = {"molecule_id": ["007", "007", "NA"], "smiles": ["CCO", "COC", "C#N"]}


@pytest.mark.parametrize("variant", VARIANTS)
def test_candidates_answers_and_submissions_as_people_save_them(tmp_path, variant):
    path = saved(tmp_path, "a.csv", VARIANTS[variant]([list(CANDIDATES), *zip(*CANDIDATES.values(), strict=True)]))
    assert read_candidates(path).to_pydict() == CANDIDATES
    assert read_table(path, {"molecule_id": (), "smiles": ()}).to_pydict() == CANDIDATES
    path = saved(tmp_path, "b.csv", VARIANTS[variant]([list(CANDIDATES), ["007", "CCO;COC"], ["NA", "C#N"]]))
    assert read_submission(path).to_pydict() == {**CANDIDATES, "rank": [1, 2, 1]}


def test_candidates_from_a_json_map_and_from_lists(tmp_path):
    lists = pa.table({"molecule_id": ["007", "NA"], "smiles": [["CCO", "COC"], ["C#N"]]})
    for source in (saved(tmp_path, "a.json", '\ufeff{"007": ["CCO", "COC"], "NA": ["C#N"]}'), lists):
        assert read_candidates(source).to_pydict() == CANDIDATES


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "molecule_id,structure\n1,CCO", "no 'smiles' column.*'structure'"),
        ("a.csv", "molecule_id,smiles\n1,CCO\n,COC", "row 2, has no molecule_id"),
        ("a.json", '{"a": ["CCO"', "not whole JSON"),
        ("a.json", '{"a": "CCO"}', "not a list of SMILES"),
        ("a.json", '["CCO"]', "not a map"),
    ],
)
def test_messages_name_the_file_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(AtlasError, match=f"{name}.*{cause}"):
        read_candidates(saved(tmp_path, name, text))


def test_numbers_take_either_decimal_mark_but_not_both(tmp_path):
    def scores(text):
        return read_table(saved(tmp_path, "a.csv", text), {"score": (), "id": ()}, numeric=["score"])[
            "score"
        ].to_pylist()

    assert scores("id;score\na;0,5\nb;\nc;-1e3") == [0.5, None, -1000]
    for cell in ("1,234", "high"):
        with pytest.raises(AtlasError, match=f"row 2: '{cell}'"):
            scores(f"id;score\na;0.5\nb;{cell}")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_names_cannot_become_formulas_or_rows(tmp_path, name):
    names = ["=1+1", "+x", "-x", "@x", "'=x", "(-)-menthol"]
    table = pa.table({"name": [*names, 'a"\r\nm9,\tCCO'], "ids": [["=a", "b"]] * 7, "score": [-1.5] * 7})
    write_table(table, tmp_path / name)
    lines = (tmp_path / name).read_text().splitlines()
    cells = list(csv.reader(lines, delimiter="," if name == "a.csv" else "\t"))
    assert len(lines) == 8
    assert cells[1] == ["'=1+1", "'=a|b", "-1.5"]
    assert not any(row[0].startswith(tuple("=+-@")) for row in cells)
    assert read_table(tmp_path / name, {"name": ()})["name"].to_pylist()[:-1] == names


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def batches():
        yield pa.table({"a": [2]})
        raise AtlasError("stopped")

    write_table(pa.table({"a": [1]}), tmp_path / "a.parquet")
    with pytest.raises(AtlasError, match="stopped"):
        write_batches(batches(), tmp_path / "a.parquet")
    with pytest.raises(AtlasError, match=r"must end in .*\.csv"):
        write_table(pa.table({"a": [1]}), tmp_path / "a.xlsx")
    assert [pq.read_table(path).to_pydict() for path in tmp_path.iterdir()] == [{"a": [1]}]


def test_a_submission_by_ones_own_score_puts_the_highest_first_and_nulls_last(tmp_path):
    frame = {"molecule_id": ["a"] * 3, "smiles": ["C", "CC", "CCC"], "rank": [1, 2, 3], "mine": [float("nan"), -2, 5]}
    write_submission(frame, tmp_path / "s.csv", by="mine")
    assert (tmp_path / "s.csv").read_text() == "molecule_id,smiles\na,CCC;CC;C\n"


def test_a_submission_has_one_row_a_molecule_and_no_repeats(tmp_path):
    smiles = ["C" * size for size in (*range(40, 1, -1), 2)]
    ranked = pa.table({"molecule_id": ["a"] * 40 + ["b"], "rank": [*range(40, 0, -1), 1], "smiles": [*smiles, None]})
    write_submission(ranked, tmp_path / "s.csv", ["z", "a"])
    best = ";".join("C" * size for size in range(2, 27))
    assert (tmp_path / "s.csv").read_text() == f"molecule_id,smiles\nz,C\na,{best}\nb,C\n"
