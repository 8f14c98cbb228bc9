"""The manual's examples run as written, on files of the names that it uses."""

import csv
import gzip
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

from atlas import read_spectra
from atlas.formats.tables import write_table
from atlas.training import calibration

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands(page):
    return [shlex.split(line, comments=True) for line in re.findall(r"^    atlas (.*[^\\\n])$", page.read_text(), re.M)]


def python_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    return names


@pytest.fixture(autouse=True)
def downloads(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(examples / "spectra.mgf", ".")
    shutil.copy(examples / "compounds.csv", ".")
    with zipfile.ZipFile("coconut.zip", "w") as archive:
        archive.write("compounds.csv")


def test_the_readme(cli):
    results = [cli(*command) for command in commands(ROOT / "README.md")]
    assert "Apigenin" in results[-1].out
    assert "Apigenin" in Path("ranked.csv").read_text()
    assert "Apigenin" in Path("report.html").read_text()
    assert "Apigenin" in python_examples(ROOT / "README.md")["ranked"]["name"].to_pylist()


def test_the_builders_guide(cli, monkeypatch):
    others = [f"{'C' * length}{end}" for length in range(3, 19) for end in ("O", "N", "C(=O)O")]
    with Path("compounds.csv").open("a") as file:
        file.writelines(f"X{number},{smiles}\n" for number, smiles in enumerate(others))
    with zipfile.ZipFile("coconut.zip", "w") as archive:
        archive.write("compounds.csv")
    Path("CID-SMILES.gz").write_bytes(
        gzip.compress(b"702\tCCO\n5280443\tC1=CC(=CC=C1C2=CC(=O)C3=C(C=C(C=C3O2)O)O)O\n1\tC1\n")
    )
    cli("predict", "compounds.csv", "-o", "train.parquet", "--adduct", "[M+H]+")
    monkeypatch.setattr(calibration, "LEAST_QUERIES", 3)

    quicker = {"train": ["--epochs", "1"], "stage": ["--no-download"]}
    printed = {name: cli(name, *rest, *quicker.get(name, [])).out for name, *rest in commands(GUIDES / "builder.md")}
    assert '"pubchem","invalid SMILES",1' in printed["sql"]
    assert "MRR" in printed["evaluate"]
    assert Path("my-atlas.tar.zst").exists() and Path("dataset/fit.safetensors").exists()
    assert Path("dataset/atlas/model/card.json").read_text() == Path("my-model/card.json").read_text()


def test_the_notebook_guide(small_atlas, examples):
    Path("my-atlas").symlink_to(small_atlas)
    write_table(read_spectra("spectra.mgf").select(range(1, 8)), "test.parquet")
    Path("validation.mgf").symlink_to("spectra.mgf")
    shutil.copy(examples / "answers.csv", ".")
    names = python_examples(GUIDES / "notebook.md")
    best = names["features"].sort_values("mine").groupby("molecule_id").smiles.last().to_dict()
    with Path("submission.csv").open() as file:
        assert {row["molecule_id"]: row["smiles"].split(";")[0] for row in csv.DictReader(file)} == best
    assert names["examples"].groupby("molecule_id").is_answer.sum().tolist() == [1] * 14
    assert names["scored"]["rank"].drop_null().to_pylist() == [1, 2]


def test_the_chemists_guide(cli, small_atlas):
    Path("my-atlas").symlink_to(small_atlas)
    features = re.sub(r"(?m)^(ADDUCT|IONMODE|MOLECULE_ID)=.*\n", "", Path("spectra.mgf").read_text())
    Path("features.mgf").write_text(features)
    printed = [cli(*command).out for command in commands(GUIDES / "chemist.md")]
    assert all("Apigenin" in text for text in (printed[0], *printed[-3:-1], Path("relatives.csv").read_text()))
    assert "C15H10O5" in printed[-1]


def test_the_api(small_atlas):
    Path("my-atlas").symlink_to(small_atlas)
    tables = [value for value in python_examples(ROOT / "docs/api.md").values() if hasattr(value, "columns")]
    assert len(tables) > 5 and all(map(len, tables))


def test_the_model_card(cli):
    printed, _ = (cli(*command) for command in commands(ROOT / "docs/model.md"))
    assert "C6H8N3O+" in printed.out
    assert Path("predicted.mgf").read_text().count("BEGIN IONS") > 200
    assert "C10H15N2+" in python_examples(ROOT / "docs/model.md")["annotated"]["formula"].to_pylist()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page, cli):
    for name, *arguments in commands(page):
        usage = cli(name, "--help").out
        assert [option for option in arguments if re.fullmatch(r"--?[a-z-]+", option) and option not in usage] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
