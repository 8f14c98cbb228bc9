import json
import shlex
import shutil

import pandas as pd
import pytest
from table_variants import VARIANTS

from atlas import read_spectra


def test_the_demo_identifies_its_examples_and_its_printed_steps_run(cli, tmp_path):
    folder = tmp_path / "my demo"
    printed = cli("demo", "-o", folder).out
    assert "illustrative" in printed
    assert "Adenosine" in (folder / "report.html").read_text(encoding="utf-8")
    steps = [shlex.split(line)[1:] for line in printed.splitlines() if line.startswith("  atlas ")]
    outputs = {step[0]: cli(*step).out for step in steps}
    assert "MRR@25" in outputs["evaluate"]

    result = json.loads(cli("evaluate", folder / "submission.csv", folder / "answers.csv", "--json").out)
    assert f"MRR@25 {result['mrr']:.2f}" in printed
    assert result["in_pool"] == 1
    assert result["mrr"] > result["chance"]["mrr"] + 0.2
    assert cli("demo", "-o", folder).out == printed


def test_the_demo_leaves_other_folders_alone(cli, tmp_path):
    (tmp_path / "compounds.csv").write_text("mine")
    assert "holds something else" in cli("demo", "-o", tmp_path, fails=True).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_two_evaluations_give_the_same_text_and_plot(cli, small_atlas, examples, tmp_path):
    ranked, other = tmp_path / "ranked.parquet", tmp_path / "other.csv"
    cli("rank", small_atlas, examples / "spectra.mgf", "-o", ranked)
    cli("rank", small_atlas, examples / "spectra.mgf", "-o", other, "--channels", "prior")
    command = ("evaluate", ranked, examples / "answers.csv", "--by", "adduct", "--against", other, "--plot")
    first, second = (cli(*command, tmp_path / name).out for name in ("first.svg", "second.svg"))
    assert first == second
    assert "[M-H]-" in first and "Against the other ranking" in first
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()


def test_explain_writes_a_plot_of_one_molecule(cli, small_atlas, examples, tmp_path):
    command = ("explain", small_atlas, examples / "spectra.mgf", "-o", tmp_path / "mirror.png")
    assert "--molecule" in cli(*command, fails=True).err
    assert "ids are like 'example_01'" in cli(*command, "--molecule", "1", fails=True).err
    cli(*command, "--molecule", "example_01", "--rank", 7)
    assert (tmp_path / "mirror.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_tables_as_people_save_them(cli, tmp_path, variant):
    tables = {
        "scores": [["molecule_id", "smiles", "score"], ["007", "COC", "10.5"], ["007", "CCO", "9.5"], ["8", "CN", "1"]],
        "submission": [["molecule_id", "smiles"], ["007", "COC;CCO"], ["8", "CN"]],
        "answers": [["molecule_id", "smiles", "lab_name"], ["007", "OCC", "[bold]"], ["8", "NC", "b"]],
    }
    for name, rows in tables.items():
        (tmp_path / f"{name}.csv").write_text(variant(rows), encoding="utf-8", newline="")
    for name in ("scores", "submission"):
        command = ("evaluate", tmp_path / f"{name}.csv", tmp_path / "answers.csv", "--by", "lab_name")
        result = json.loads(cli(*command, "--json").out)
        assert (result["mrr"], result["by"]["lab_name"]["[bold]"]["mrr"]) == (0.75, 0.5)
    assert "[bold]" in cli(*command).out


def test_a_fold_serves_as_queries_and_as_a_library(cli, small_atlas, examples, tmp_path):
    spectra = read_spectra(examples / "spectra.mgf").to_pandas()
    spectra["smiles"] = spectra["molecule_id"].map(pd.read_csv(examples / "answers.csv", index_col=0)["smiles"])
    spectra["fold"] = ["test" if name < "example_04" else "train" for name in spectra["molecule_id"]]
    spectra.to_parquet(tmp_path / "labelled.parquet")
    split, atlas = tmp_path / "split", shutil.copytree(small_atlas, tmp_path / "atlas")
    cli("split", tmp_path / "labelled.parquet", "-o", split, "--kind", "column")
    assert "is sound" in cli("split", split, "--verify").out
    cli("add", atlas, "--library", split / "train.fold.json", "--workers", 1)
    cli("rank", atlas, split / "test.fold.json", "-o", tmp_path / "ranked.csv")
    result = json.loads(cli("evaluate", tmp_path / "ranked.csv", split / "test.answers.csv", "--json").out)
    assert (result["queries"], result["in_pool"], result["seen"]["library"]) == (3, 1, 0)
