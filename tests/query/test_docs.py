import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_views_have_the_documented_columns(small_atlas, cli):
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| (.*) \|$", (DOCS / "sql.md").read_text(), re.MULTILINE)
    assert len(rows) == 6
    for view, text in rows:
        documented = ", ".join(re.findall("`(.*?)`", text)).split(", ")
        assert cli("sql", small_atlas, f"FROM {view} LIMIT 0").out.strip().replace('"', "").split(",") == documented
