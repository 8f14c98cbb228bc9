"""Figures for notebooks and files."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from atlas.formats.output import atomic_output, check_output
from atlas.formats.sources import PathLike

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
BLUE, ORANGE, GREY = "#1f66b0", "#d9730d", "#9aa3ad"


class Plot(Figure):
    """A matplotlib figure that shows itself in a notebook without pyplot."""

    def save(self, path: PathLike) -> None:
        """Write PNG, SVG or PDF, as the extension says."""
        kind = check_output(path, PLOT_SUFFIXES)[1:]
        with atomic_output(path) as stream:
            stream.write(self._render(kind))

    def _repr_png_(self) -> bytes:
        return self._render("png")

    def _render(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        with matplotlib.rc_context({"svg.hashsalt": "atlas"}):  # two runs give the same bytes
            self.savefig(buffer, format=kind, dpi=130, metadata=undated.get(kind))
        return buffer.getvalue()


def plot_rank_at(result: dict[str, Any]) -> Plot:
    """The share of answers within the first K, from what `evaluate_ranking` returns."""
    curves: list[tuple[str, dict[str, Any], dict[str, Any]]] = [("All queries", result, {"color": BLUE, "marker": "."})]
    if "against" in result:
        curves.append(("Other ranking", result["against"], {"color": ORANGE, "marker": "."}))
    if "voting" in result:
        curves.append(("By voting", result["voting"], {"color": BLUE, "linestyle": ":"}))
    for column, groups in result.get("by", {}).items():
        largest = sorted(groups, key=lambda label: -groups[label]["queries"])[:6]
        for colour, label in enumerate(largest, len(curves) + 1):
            curves.append((f"{column} = {label}", groups[label], {"color": f"C{colour}", "linestyle": "-."}))
    curves.append(("Chance", result["chance"], {"color": GREY, "linestyle": "--"}))

    plot = Plot((6.4, 4.2), layout="constrained")
    axes = plot.subplots()
    for label, figures, style in curves:
        depths, shares = zip(*figures["rank_at"].items(), strict=True)
        axes.plot(list(map(int, depths)), shares, label=f"{literal(label)} (MRR@25 {figures['mrr']:.3f})", **style)
    axes.set(xlabel="K", ylabel="Share of answers in the first K", ylim=(0, 1.02), xticks=[1, 5, 10, 15, 20])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    return plot


def literal(text: str) -> str:
    """Users' text, kept from being read as mathematics."""
    return text.replace("$", r"\$")
