"""The parts that all charts share: panels and a legend that fit the figure's width."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from toyformer.reporting.columns import COLUMNS
from toyformer.reporting.figures.figure import Figure, balanced_columns, em, wrap_text
from toyformer.reporting.figures.palette import LineStyle, grey, line_styles_in
from toyformer.reporting.figures.panels import BAND, GUIDES, draw_panel
from toyformer.reporting.figures.styles import MIN_PANEL_WIDTH
from toyformer.reporting.tables import x_column
from toyformer.support.containers import deduplicate

MAX_LEGEND_COLUMNS = 8
"""A legend has at most this many columns."""


def line_chart(table: pd.DataFrame, columns: Sequence[str], title: str, caption: str) -> Figure:
    """Draw a panel for each of these columns, with a line for each variant."""
    if (seeds := table["seed"].nunique() if "seed" in table else 1) > 1:
        caption += f" Lines are means over {seeds} seeds, in bands of one standard deviation."
    figure, panels = make_chart(title, len(columns), caption)
    is_wide = len(columns) == 1 and figure.get_figwidth() > 40 * em()
    for axes, name in zip(panels, columns, strict=True):
        draw_panel(axes, table, name, x_column(table), max_ticks=11 if is_wide else 6)
        if len(columns) > 1:
            axes.set_title(COLUMNS[name].title)
    figure.align_ylabels()
    add_legend(figure, line_styles_in(table))
    return figure


def make_chart(
    title: str,
    count: int = 1,
    caption: str = "",
    max_columns: int | None = None,
    height_scale: float = 1,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `count` empty panels, in rows of as many as fit.

    A row holds at most `max_columns` panels, and `height_scale` scales their default height.
    """
    figure = Figure()
    width, min_height = figure.get_size_inches()
    columns_that_fit = max(1, min(max_columns or count, int(width / (MIN_PANEL_WIDTH * em()))))
    columns = columns_that_fit if max_columns else balanced_columns(count, columns_that_fit)
    rows = math.ceil(count / columns)
    panel_height = np.clip(0.6 * width / columns, min_height, 1.3 * min_height)
    figure.set_figheight(rows * max(height_scale * panel_height, 10 * em()))
    figure.set_title_and_caption(title, caption)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend_entries(panels: list[Axes], styles: dict[str, LineStyle]) -> list[tuple[Artist, str]]:
    """Return an entry for each line, and for each kind of guide or band that the panels show."""
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], **style.plot_kwargs), name) for name, style in styles.items()
    ]
    visible_labels = {
        line.get_label() for axes in panels for line in axes.lines if _is_in_view(line, axes)
    }
    for guide in deduplicate(GUIDES.values()):
        if f"_{guide.name}" in visible_labels:
            entries.append((Line2D([], [], **guide.plot_kwargs(grey())), guide.name))
    if any(band.get_label() == f"_{BAND}" for axes in panels for band in axes.collections):
        entries.append((Patch(color=grey(), alpha=0.25, linewidth=0), BAND))
    return entries


def _is_in_view(line: Line2D, axes: Axes) -> bool:
    low, high = axes.get_ylim()
    return any(low <= y <= high for y in np.asarray(line.get_ydata(), float))


def add_legend(figure: Figure, styles: dict[str, LineStyle], remarks: Sequence[str] = ()) -> None:
    """Add a legend beside a single panel if it fits, or else below. Draw the lines first.

    It ends with the `remarks`, which thus stay with the picture in a style that has no title.
    """
    plain_entries = [(Line2D([], [], linestyle="", marker=""), remark) for remark in remarks]
    handles, names = zip(*legend_entries(figure.axes, styles), *plain_entries, strict=True)
    usable_width = figure.get_figwidth() - em()
    size = rcParams["legend.fontsize"]
    # Five ems are left for each entry's handle.
    texts = [wrap_text(name, usable_width - 5 * em(size), size) for name in names]

    def legend_size(columns: int) -> tuple[float, float]:
        """Return the width and height, in inches, of a legend with this many columns."""
        box = Legend(figure, handles, texts, ncols=columns, loc="center").get_window_extent()
        return box.width / figure.dpi, box.height / figure.dpi

    width, height = legend_size(1)
    has_room_beside = usable_width - width >= 2 * MIN_PANEL_WIDTH * em()
    if len(figure.axes) == 1 and has_room_beside and height < figure.get_figheight() - 4 * em():
        figure.legend(handles, texts, loc="outside right center")
        return

    columns_that_fit = min(len(texts), MAX_LEGEND_COLUMNS)
    while columns_that_fit > 1 and legend_size(columns_that_fit)[0] > usable_width:
        columns_that_fit -= 1
    columns = balanced_columns(len(texts), columns_that_fit)
    figure.add_height(legend_size(columns)[1] + em(size))
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)
