"""The manual's examples run as written, on files of the names that it uses."""

import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
