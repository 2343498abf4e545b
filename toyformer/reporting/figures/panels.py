"""Plotting one column of results against another, in the way that `columns.COLUMNS` describes."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import offset_copy

from toyformer.reporting.columns import COLUMNS, measured_columns
from toyformer.reporting.figures.figure import em, text_width, wrap_text
from toyformer.reporting.figures.log_scales import set_log2_x_axis, set_log10_y_axis
from toyformer.reporting.figures.palette import LineStyle, grey, line_styles_in
from toyformer.reporting.tables import variant_labels

BAND = "± 1 s.d. over seeds"


class Guide(NamedTuple):
    """A thin line that is not a measurement. The legend explains those that a figure shows."""

    name: str
    marker: str | Path
    linestyle: Any
    size: float = 1.5
    """Its markers are this many times as large as a measurement's, so they show behind those."""

    def plot_kwargs(self, colour: str) -> dict[str, Any]:
        """Return the keyword arguments for `Axes.plot`."""
        line_width = 0.45 * rcParams["lines.linewidth"]
        return {
            "label": f"_{self.name}",
            "color": colour,
            "linestyle": self.linestyle,
            "linewidth": line_width,
            "marker": self.marker,
            "markeredgecolor": colour,
            "markeredgewidth": line_width,
            "markersize": self.size * rcParams["lines.markersize"],
            "zorder": 1.9,
        }


def _arrow(direction: int) -> Path:
    """Return a marker that points up (1) or down (−1), and leaves room for another at its foot."""
    ends = [(0, 0.3), (0, 1), (-0.2, 0.7), (0, 1), (0.2, 0.7), (0, 1)]
    return Path([(x, direction * y) for x, y in ends], [Path.MOVETO, Path.LINETO] * 3)


_PREDICTED = Guide("predicted", "+", "-", size=2.2)
GUIDES = {
    "isr_predicted": _PREDICTED,
    "capacity_predicted": _PREDICTED,
    "exact_before": Guide("before the edit", "x", ":"),
    "isr_random": Guide("predicted for random keys", "x", ":"),
    "more_than": Guide("more than was searched", _arrow(1), "", size=4),
    "law": Guide("law of the bare store", ".", (0, (2, 2)), size=0.8),
    "above_test": Guide("lower bound", _arrow(1), "", size=4),
    "below_test": Guide("upper bound", _arrow(-1), "", size=4),
    "reference": Guide("reference: not sized to a budget", "", (0, (6, 3))),
}


def draw_panel(axes: Axes, table: pd.DataFrame, y: str, x: str, max_ticks: int = 6) -> None:
    """Draw a line for each variant through its mean over seeds, with its spread and its guides."""
    set_log2_x_axis(axes, table[x], COLUMNS[x].axis, max_ticks)
    floor = _set_y_axis(axes, table, y)
    column = COLUMNS[y]
    # An infinite prediction leaves a capped axis at its top. On any other, it is not drawn.
    ceiling = 10 * column.log.cap if column.log else None
    labels = variant_labels(table)
    for label, style in line_styles_in(table).items():
        rows = table[labels == label]
        points = rows.groupby(x)
        by_seed = points[y]
        mean = by_seed.mean().clip(lower=floor)
        axes.plot(mean.index, mean, label=label, **style.plot_kwargs)

        # On a log axis a band must stop short of zero, so it ends at the lowest seed's value.
        lowest_seed = by_seed.min().clip(lower=floor) if column.log else floor
        spread = by_seed.std()
        low = mean - spread
        _plot_band(axes, low.mask(low <= floor, lowest_seed), mean + spread, style)

        for guide in measured_columns(rows, [g for g in column.guides if g != "more_than"]):
            heights = points[guide].mean().clip(floor, ceiling)
            heights = heights.where(heights > 0)  # without a floor, zero has no place
            axes.plot(heights.index, heights, **GUIDES[guide].plot_kwargs(style.colour))
    if "more_than" in measured_columns(table, column.guides):
        _plot_lower_bounds(axes, table, x)


def _plot_lower_bounds(axes: Axes, table: pd.DataFrame, x: str) -> None:
    """Draw a variant's own marker under an arrow wherever its search ended.

    Searches often end at the same point, so the markers of one x stand side by side.
    """
    styles, size = line_styles_in(table), rcParams["lines.markersize"]
    positions = sorted(set(table[x]))
    bounds = table.assign(label=variant_labels(table)).dropna(subset="more_than")
    for position in bounds[x].unique():
        rows = bounds[bounds[x] == position]
        step = size * min(1.6, 12 / len(rows))
        # A group at either end of the axis extends inwards.
        anchor = (len(rows) - 1) * positions.index(position) / max(1, len(positions) - 1)
        for index, (label, bound) in enumerate(zip(rows["label"], rows["more_than"], strict=True)):
            style, shift = styles[label], (index - anchor) * step
            shifted = offset_copy(axes.transData, axes.get_figure(root=True), shift, 0, "points")
            for kwargs in (style.plot_kwargs, GUIDES["more_than"].plot_kwargs(style.colour)):
                # The transform is set afterwards, so that the point still sets the axis limits.
                axes.plot(position, bound, **kwargs)[0].set_transform(shifted)


def _set_y_axis(axes: Axes, table: pd.DataFrame, y: str) -> float:
    """Set up the y axis, and return the height at which zeros are drawn."""
    column = COLUMNS[y]
    label = column.axis
    if text_width(label) > rcParams["figure.figsize"][1] - 2 * em():
        label = wrap_text(label, 0.7 * text_width(label))
    axes.set_ylabel(label)
    if y == "isr":
        axes.axhline(1, color=grey(), marker="", linewidth=rcParams["axes.linewidth"], zorder=1.8)
    if column.format.endswith("%"):
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, is_latex=False))
    if column.log is None:
        return 0
    return set_log10_y_axis(axes, table.filter([y, "more_than"]), column.log)


def _plot_band(axes: Axes, low: pd.Series, high: pd.Series, style: LineStyle) -> None:
    """Shade any spread over seeds. A single point gets a bar, since a band would have no width."""
    if high.isna().all():
        return
    band_style: dict[str, Any] = {"color": style.colour, "alpha": 0.25, "label": f"_{BAND}"}
    if len(high) == 1:
        axes.vlines(
            high.index, low, high, linewidth=1.5 * rcParams["lines.markersize"], **band_style
        )
    else:
        axes.fill_between(high.index, low, high, linewidth=0, **band_style)
