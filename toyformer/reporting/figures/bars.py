"""A bar chart of every memory's weight in one recall."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from toyformer.evaluation.isr import LOST_ISR
from toyformer.reporting.figures.charts import make_chart
from toyformer.reporting.figures.figure import Figure, em, wrap_text
from toyformer.reporting.figures.palette import foreground, grey, red
from toyformer.reporting.figures.titles import format_memories, title_conditions
from toyformer.reporting.tables import NO_SIGNAL, format_isr, variant_labels
from toyformer.runs.results import Results


def isr_verdict(isr: float) -> str:
    """Format the ISR, and say in plain words whether recall works at that value."""
    if np.isnan(isr):
        return "no weights"
    ratio = f"ISR {format_isr(isr)}" if isr < LOST_ISR else NO_SIGNAL
    return f"{ratio}: recall {'fails' if isr >= 1 else 'works'}"


def weight_bar_chart(results: Results) -> Figure:
    """Draw the weights, with a row for each store and a column for each number of memories."""
    table = results.table
    figure, panels = make_chart(
        f"Each memory's weight in one recall{title_conditions(results)}",
        len(table),
        "A recall is a weighted sum of the stored values. The red bar is the weight of the target, "
        "which is the memory that the query asks for, and the grey bars are the weights that cause "
        "interference. The heights are relative to the target's or, if it has no signal, to the "
        "tallest. The ISR above each panel is that of this one recall.",
        max_columns=table["memories"].nunique(),
        height_scale=0.5,
    )
    title_width = figure.get_figwidth() / panels[0].get_gridspec().ncols - 6 * em()  # type: ignore[union-attr]
    for axes, label, row in zip(
        panels, variant_labels(table), table.to_dict("records"), strict=True
    ):
        weights = results.pictures.get(f"weights/{row['memories']}/{row['store']}")
        if weights is not None and weights.any():
            _draw_bars(axes, weights)
        title = wrap_text(f"{label}, {isr_verdict(row['isr'])}", title_width)
        colour = red() if row["isr"] >= 1 else foreground()
        axes.set_title(title, loc="left", fontsize="medium", color=colour)
        count = row["memories"]
        axes.set_xlabel(f"{format_memories(count)}; the target's age is {(count - 1) // 2:,}")
    figure.supylabel("relative weight")
    return figure


def _draw_bars(axes: Axes, weights: NDArray[np.float32]) -> None:
    count = len(weights)
    # The bars are in the order of writing, which puts the target in the middle.
    heights = np.roll(weights, count // 2)
    middle = count // 2 + 1
    scale = rcParams["lines.linewidth"]
    width = scale * float(np.clip(120 / count, 0.25, 8))
    axes.vlines(
        np.arange(1, count + 1), 0, heights, grey(), linewidth=width, rasterized=count > 1024
    )
    axes.vlines(middle, 0, weights[0], red(), linewidth=max(width, 1.4 * scale))
    axes.plot(middle, weights[0], "o", color=red())  # the bar may be dwarfed by the others
    axes.axhline(0, color=foreground(), linewidth=0.6)
    axes.set_xlim(0.3 - count / 100, count + 0.7 + count / 100)
    axes.set_ylim(min(-0.45, 1.1 * weights.min()), max(1.15, 1.1 * weights.max()))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
