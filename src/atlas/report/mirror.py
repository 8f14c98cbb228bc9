"""The report's mirror plot, for notebooks and files."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter

from atlas.chem.adducts import parse_adduct
from atlas.errors import AtlasError
from atlas.report.comparison import Comparison, Measured
from atlas.report.depiction import Depiction
from atlas.report.explanation import Explanation
from atlas.report.plots import BLUE, GREY, ORANGE, Plot, literal

_LABELS = 8
_PANEL_INCHES = 3.4
_STRUCTURE_INCHES = 2.8


def plot_mirror(explanation: Explanation, *, rank: int = 1, adduct: str | None = None) -> Plot:
    """Measured peaks over a candidate's predicted ones, with a panel for each adduct unless one is named."""
    if not 1 <= rank <= len(explanation.candidates):
        raise AtlasError(
            f"{explanation.molecule_id} has {len(explanation.candidates)} explained candidates, so no rank {rank}."
        )
    candidate = explanation.candidates[rank - 1]
    panels = {explanation.measured[each.measured].adduct: each for each in candidate.comparisons}
    if adduct is not None:
        try:
            name = parse_adduct(adduct).name
            panels = {name: panels[name]}
        except (ValueError, KeyError):
            raise AtlasError(f"{explanation.molecule_id} has no {adduct}. Choose from {', '.join(panels)}.") from None

    plot = Plot((7.2 + _STRUCTURE_INCHES, _PANEL_INCHES * len(panels) + 0.3), layout="constrained")
    grid = plot.add_gridspec(len(panels), 2, width_ratios=[7.2, _STRUCTURE_INCHES])
    for row, comparison in enumerate(panels.values()):
        _draw_peaks(plot.add_subplot(grid[row, 0]), explanation.measured[comparison.measured], comparison)
    _draw_structure(plot.add_subplot(grid[:, 1]), candidate.depiction)
    title = f"{explanation.molecule_id[:40]}, rank {rank}: {candidate.name[:60]}"
    plot.suptitle(literal(title))
    return plot


def _draw_peaks(axes: Axes, measured: Measured, comparison: Comparison) -> None:
    matched = comparison.predicted_heights() > 0
    axes.vlines(measured.mz, 0, measured.height, [BLUE if flag else GREY for flag in matched] or GREY)
    predicted = {place: fragment for place, fragment in enumerate(comparison.fragments) if fragment.height}
    colours = [ORANGE if place in comparison.partners else GREY for place in predicted] or GREY
    axes.vlines([each.mz for each in predicted.values()], 0, [-each.height for each in predicted.values()], colours)
    axes.axvline(measured.precursor_mz, color=GREY, linewidth=0.8, linestyle="--")
    axes.axhline(0, color=GREY, linewidth=0.6)

    labelled: list[float] = []
    room = np.ptp(axes.get_xlim()) / 10
    for peak in np.argsort(measured.height)[::-1]:
        mz, height, partner = measured.mz[peak], measured.height[peak], comparison.partners[peak]
        if len(labelled) < _LABELS and all(abs(mz - other) > room for other in labelled):
            labelled.append(mz)
            formula = comparison.fragments[partner].formula + "\n" if partner >= 0 else ""
            axes.text(mz, height + 0.02, f"{formula}{mz:.4f}", ha="center", va="bottom", fontsize=7.5)
    axes.set(xlabel="m/z", ylabel="Intensity (square-root scale)", ylim=(-1.1, 1.3), yticks=[-1, -0.5, 0, 0.5, 1])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda height, _: f"{height**2:.0%}"))
    axes.set_title(
        f"Measured {measured.adduct} over predicted {comparison.ion_type or 'nothing'}", loc="left", fontsize=9
    )
    axes.spines[["top", "right"]].set_visible(False)


def _draw_structure(axes: Axes, depiction: Depiction) -> None:
    points = np.array(depiction.atoms)
    span = max(points.max() + 60, 240)
    scale = _STRUCTURE_INCHES * 72 / span  # typographic points for each unit of the drawing
    lines = list(np.reshape(depiction.lines, (-1, 2, 2)))
    axes.add_collection(LineCollection(lines, colors="black", linewidths=1.4 * scale, capstyle="round"))
    for atom, before, symbol, after in depiction.labels:
        (x, y), reach = points[atom], 3 + 2.5 * len(symbol)
        for text, shift, side in ((before, -reach, "right"), (symbol, 0, "center"), (after, reach, "left")):
            axes.text(x + shift, y + 5, text, ha=side, va="baseline", fontsize=14 * scale)
    x, y = points.max(axis=0) / 2
    axes.set(xlim=(x - span / 2, x + span / 2), ylim=(y + span / 2, y - span / 2), aspect="equal")
    axes.set_axis_off()
