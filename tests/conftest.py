"""Fixtures for all tests."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import atlas
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data: $ATLAS_DATA, or ../shared/data beside the checkout. Tests that need it skip without."""
    folder = Path(os.environ.get("ATLAS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data is not here")
    return folder


@pytest.fixture(scope="session")
def examples():
    """The demo's compounds.csv, spectra.mgf and answers.csv."""
    return Path(atlas.__file__).parent / "examples"


@pytest.fixture(scope="session")
def small_atlas(tmp_path_factory, examples):
    """The demo's compounds as the tier `compounds`, with no library. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("small") / "atlas"
    build_atlas(folder, Recipe.of(examples / "compounds.csv", workers=1))
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the `atlas` command in this process. It must succeed, or with `fails` end in a message and no traceback."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["atlas", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "160")
        import pandas  # noqa: F401  # or the command would block it for the tests that follow

        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        code = exit_.value.code or 0
        result = Result(1, out, err + code) if isinstance(code, str) else Result(code, out, err)
        assert bool(result.code) == fails, result
        return result

    return run
