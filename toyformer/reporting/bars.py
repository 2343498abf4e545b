"""Every memory's weight in one recall, as bars."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from toyformer.reporting.style import GREY, RED, Figure
from toyformer.results import Results


def verdict(isr: float) -> str:
    """The ratio, and in plain words whether that is too much."""
    return f"ISR {0 if isr < 1e-9 else isr:.3g}: recall {'fails' if isr >= 1 else 'works'}"


def weight_bars(results: Results) -> Figure:
    """A row for each store and a column for each number of memories."""
    table = results.table
    names, counts = list(table["store"].unique()), list(table["memories"].unique())
    figure = Figure(max(7.5, 5.2 * len(counts)), max(3.2, 1.2 + 1.75 * len(names)))
    panels = figure.subplots(len(names), len(counts), squeeze=False, sharex="col")
    for name, count, isr in zip(table["store"], table["memories"], table["isr"], strict=True):
        axes = panels[names.index(name), counts.index(count)]
        _bars(axes, results.pictures[f"weights/{count}/{name}"])
        axes.set_title(name, loc="left", fontsize=12)
        colour = RED if isr >= 1 else "black"
        axes.set_title(verdict(isr), loc="right", fontsize=12, color=colour)
        axes.set_xlabel(f"the {count:,} memories" if name == names[-1] else "")
    figure.suptitle(
        f"Each memory's weight in one recall; the target is red (d = {table['dim'][0]})"
    )
    figure.supylabel("weight / target's", fontsize=12)
    return figure


def _bars(axes: Axes, weights: NDArray[np.float32]) -> None:
    count = len(weights)
    # In the order of writing, which has the target in the middle.
    heights, middle = np.roll(weights, count // 2), count // 2 + 1
    width = float(np.clip(220 / count, 0.4, 14))
    axes.vlines(np.arange(1, count + 1), 0, heights, GREY, linewidth=width, rasterized=count > 4096)
    axes.vlines(middle, 0, weights[0], RED, linewidth=max(width, 2.5))
    axes.plot(middle, weights[0], "o", color=RED)  # the bar may be dwarfed by the others
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_xlim(0.3 - count / 100, count + 0.7 + count / 100)
    axes.set_ylim(min(-0.45, 1.1 * weights.min()), max(1.15, 1.1 * weights.max()))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
