import re
import shutil
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["api.md", "kaggle.md"])
def test_python_examples_run(page, small_atlas, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_atlas").symlink_to(small_atlas)
    shutil.copy(examples / "spectra.mgf", ".")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)), names)
    tables = [value for value in names.values() if hasattr(value, "columns")]
    assert tables
    assert all(map(len, tables))


def test_the_views_have_the_documented_columns(small_atlas, cli):
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| (.*) \|$", (DOCS / "sql.md").read_text(), re.MULTILINE)
    assert len(rows) == 6
    for view, text in rows:
        documented = ", ".join(re.findall("`(.*?)`", text)).split(", ")
        assert cli("sql", small_atlas, f"FROM {view} LIMIT 0").out.strip().replace('"', "").split(",") == documented
