"""Predict MS/MS spectra once, then identify measured spectra by reading."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from atlas.errors import AtlasError

if TYPE_CHECKING:
    from atlas.evaluate.rankings import label_ranking
    from atlas.evaluate.summary import evaluate_ranking
    from atlas.formats.spectra import read_spectra
    from atlas.formats.submission import write_submission
    from atlas.query.atlas import Atlas
    from atlas.report.explanation import explain
    from atlas.report.html import write_report
    from atlas.report.mirror import plot_mirror

__version__ = "0.2.0"
__all__ = [
    "Atlas",
    "AtlasError",
    "evaluate_ranking",
    "explain",
    "label_ranking",
    "plot_mirror",
    "read_spectra",
    "write_report",
    "write_submission",
]

# Loaded on first use, so that `atlas --help` pays for none of them.
_HOMES = {
    "Atlas": "atlas.query.atlas",
    "read_spectra": "atlas.formats.spectra",
    "evaluate_ranking": "atlas.evaluate.summary",
    "label_ranking": "atlas.evaluate.rankings",
    "write_submission": "atlas.formats.submission",
    "explain": "atlas.report.explanation",
    "plot_mirror": "atlas.report.mirror",
    "write_report": "atlas.report.html",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'atlas' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
