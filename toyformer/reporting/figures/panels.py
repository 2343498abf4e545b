"""One column of results against another, on one pair of axes. `metrics.COLUMNS` says how."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.markers import CARETUPBASE
from matplotlib.ticker import PercentFormatter

from toyformer.reporting.columns import COLUMNS, measured_in
from toyformer.reporting.figures.axes import decade_axis, doubling_axis
from toyformer.reporting.figures.palette import Look, grey, looks_in
from toyformer.reporting.figures.style import em, text_width, wrapped
from toyformer.reporting.tables import labels_of

BAND = "± 1 s.d. over seeds"


class Guide(NamedTuple):
    """A thin line that is no measurement. The legend explains those that a figure shows."""

    name: str
    marker: str | int
    linestyle: Any
    size: float = 1.5
    """Its marks are so many times the size of a measurement's, so that they show behind them."""

    def line(self, colour: str) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        thin = 0.45 * rcParams["lines.linewidth"]
        return {
            "label": f"_{self.name}",
            "color": colour,
            "linestyle": self.linestyle,
            "linewidth": thin,
            "marker": self.marker,
            "markeredgecolor": colour,
            "markeredgewidth": thin,
            "markersize": self.size * rcParams["lines.markersize"],
            "zorder": 1.9,
        }


_PREDICTED = Guide("predicted", "+", "-", size=2.2)
GUIDES = {
    "isr_predicted": _PREDICTED,
    "capacity_predicted": _PREDICTED,
    "isr_random": Guide("predicted for random keys", "x", ":"),
    "more_than": Guide("more than was searched", CARETUPBASE, ""),
    "reference": Guide("reference: not sized to a budget", "", (0, (6, 3))),
}


def draw_panel(axes: Axes, table: pd.DataFrame, y: str, x: str, most_ticks: int = 6) -> None:
    """For each label, a line through the mean over seeds, with its spread and its guides."""
    doubling_axis(axes, table[x], COLUMNS[x].axis, most_ticks)
    floor = _value_axis(axes, table, y)
    column = COLUMNS[y]
    # An infinite prediction leaves a capped axis at its top. On any other, it is not drawn.
    ceiling = 10 * column.log.cap if column.log else None
    labels = labels_of(table)
    for label, look in looks_in(table).items():
        rows = table[labels == label]
        points = rows.groupby(x)
        seeds = points[y]
        mean = seeds.mean().clip(lower=floor)
        axes.plot(mean.index, mean, label=label, **look.line)

        # On a log axis a band must stop short of zero, so it ends at the lowest seed's value.
        least = seeds.min().clip(lower=floor) if column.log else floor
        spread = points["spread"].mean() if "spread" in rows else seeds.std()
        low = mean - spread
        _plot_band(axes, low.mask(low <= floor, least), mean + spread, look)

        for guide in measured_in(rows, column.guides):
            heights = points[guide].mean().clip(floor, ceiling)
            heights = heights.where(heights > 0)  # without a floor, zero has no place
            # Several stores may end their search at one point, which then belongs to none.
            colour = grey() if guide == "more_than" else look.colour
            axes.plot(heights.index, heights, **GUIDES[guide].line(colour))


def _value_axis(axes: Axes, table: pd.DataFrame, y: str) -> float:
    """Returns the floor on which zeros lie."""
    column = COLUMNS[y]
    label = column.axis
    if text_width(label) > rcParams["figure.figsize"][1] - 2 * em():
        label = wrapped(label, 0.7 * text_width(label))
    axes.set_ylabel(label)
    if y == "isr":
        axes.axhline(1, color=grey(), marker="", linewidth=rcParams["axes.linewidth"], zorder=1.8)
    if column.format.endswith("%"):
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, is_latex=False))
    if column.log is None:
        return 0
    return decade_axis(axes, table.filter([y, "more_than"]), column.log)


def _plot_band(axes: Axes, low: pd.Series, high: pd.Series, look: Look) -> None:
    """The spread over seeds, if any. A lone point's is a bar, since a band would have no width."""
    if high.isna().all():
        return
    pale: dict[str, Any] = {"color": look.colour, "alpha": 0.25, "label": f"_{BAND}"}
    if len(high) == 1:
        axes.vlines(high.index, low, high, linewidth=1.5 * rcParams["lines.markersize"], **pale)
    else:
        axes.fill_between(high.index, low, high, linewidth=0, **pale)
