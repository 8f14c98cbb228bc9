import json
import os
import subprocess
import sys
from pathlib import Path

from atlas import read_spectra
from atlas.formats.tables import write_table
from atlas.models.stacker import Stacker

NOTEBOOK = Path(__file__).parents[2] / "query" / "kaggle.ipynb"


def test_the_notebook_installs_the_staged_wheel_and_writes_a_submission(cli, small_atlas, examples, tmp_path):
    staged, queries = tmp_path / "input" / "my atlas", tmp_path / "input" / "competition" / "test.parquet"
    Stacker(
        {
            "scale/predicted_score": 1.0,
            "term/predicted_score/value": -1.0,
            "centre/predicted_score": 0.0,
            "spread/predicted_score": 1.0,
        }
    ).save(fit := tmp_path / "backwards")
    cli("stage", small_atlas, "-o", staged, "--dataset", "someone/my-atlas", "--no-download", "--fusion", fit)
    assert {path.name for path in staged.iterdir()} == {"atlas", "dataset-metadata.json", "fit.safetensors", "wheels"}
    assert json.loads((staged / "dataset-metadata.json").read_text())["id"] == "someone/my-atlas"
    cli("verify", staged / "atlas")
    write_table(read_spectra(examples / "spectra.mgf").select(range(1, 8)), queries)

    cells = [cell for cell in json.loads(NOTEBOOK.read_text())["cells"] if cell["cell_type"] == "code"]
    script = "\n".join("".join(cell["source"]) for cell in cells)
    script += "\nassert sys.modules['atlas'].__file__.startswith(packages)"
    environment = os.environ | {"KAGGLE_INPUT": str(tmp_path / "input"), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    cli("rank", small_atlas, queries, "--fusion", fit, "--submission", tmp_path / "expected.csv")
    assert (tmp_path / "submission.csv").read_text() == (tmp_path / "expected.csv").read_text()


def test_staging_overwrites_nothing(cli, small_atlas, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert "already holds" in cli("stage", small_atlas, "-o", tmp_path, "--dataset", "a/my-atlas", fails=True).err
    assert "USER/NAME" in cli("stage", small_atlas, "-o", tmp_path / "new", "--dataset", "atlas", fails=True).err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
