"""Explanations as one HTML file that needs nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from atlas.formats.output import atomic_output, check_output
from atlas.formats.sources import PathLike
from atlas.report.explanation import Explanation

HTML_SUFFIXES = (".html", ".htm")

_SCRIPTS = ("drawing.js", "report.js")


def write_report(explanations: Mapping[str, Explanation], path: PathLike, *, title: str = "Identifications") -> None:
    """Only the list is parsed when the page opens. Each molecule waits in a block of its own until it is chosen."""
    check_output(path, HTML_SUFFIXES)
    page = files("atlas.report") / "page"
    script = "\n".join((page / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    blocks = [_data_block("list", list(map(_list_entry, explanations.values())))]
    blocks += [_data_block(f"molecule-{place}", molecule) for place, molecule in enumerate(explanations.values())]
    text = Template((page / "report.html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        style=(page / "report.css").read_text(encoding="utf-8"),
        data="\n".join(blocks),
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_output(path) as stream:
        stream.write(text.encode())


def _list_entry(explanation: Explanation) -> dict[str, Any]:
    first = explanation.candidates[0] if explanation.candidates else None
    return {
        "id": explanation.molecule_id,
        "mz": explanation.measured[0].precursor_mz if explanation.measured else None,
        "best": first and first.name,
        "confidence": explanation.confidence,
    }


def _data_block(name: str, data: Any) -> str:
    """With no `<` in it, no name can close the block."""
    text = json.dumps(data, default=vars, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'
