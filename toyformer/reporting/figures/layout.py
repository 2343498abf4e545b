"""The scaffold of every chart: panels and a legend that fit the figure's width."""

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
from toyformer.reporting.figures.palette import Look, grey, looks_in
from toyformer.reporting.figures.panels import BAND, GUIDES, draw_panel
from toyformer.reporting.figures.style import Figure, em, evenly, wrapped
from toyformer.reporting.figures.styles import NARROWEST_PANEL
from toyformer.reporting.tables import axis_of
from toyformer.support.containers import distinct

MOST_COLUMNS = 8
"""Of a legend."""


def line_chart(table: pd.DataFrame, columns: Sequence[str], title: str, caption: str) -> Figure:
    """A panel for each of these columns, with a line for each label."""
    if (seeds := table["seed"].nunique() if "seed" in table else 1) > 1:
        caption += f" Lines are means over {seeds} seeds, in bands of one standard deviation."
    figure, panels = chart(title, len(columns), caption)
    roomy = len(columns) == 1 and figure.get_figwidth() > 40 * em()
    for axes, name in zip(panels, columns, strict=True):
        draw_panel(axes, table, name, axis_of(table), most_ticks=11 if roomy else 6)
        if len(columns) > 1:
            axes.set_title(COLUMNS[name].title)
    figure.align_ylabels()
    add_legend(figure, looks_in(table))
    return figure


def chart(
    title: str, count: int = 1, caption: str = "", across: int | None = None, height: float = 1
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` empty panels, in rows of as many as fit, and at most `across`.

    `height` scales the panels' usual height.
    """
    figure = Figure()
    width, least = figure.get_size_inches()
    fitting = max(1, min(across or count, int(width / (NARROWEST_PANEL * em()))))
    columns = fitting if across else evenly(count, fitting)
    rows = math.ceil(count / columns)
    tall = np.clip(0.6 * width / columns, least, 1.3 * least)
    figure.set_figheight(rows * max(height * tall, 10 * em()))
    figure.describe(title, caption)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend_entries(panels: list[Axes], looks: dict[str, Look]) -> list[tuple[Artist, str]]:
    """Each line's, and one for each kind of guide or band that can be seen in these panels."""
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], **look.line), name) for name, look in looks.items()
    ]
    seen = {line.get_label() for axes in panels for line in axes.lines if _in_view(line, axes)}
    for guide in distinct(GUIDES.values()):
        if f"_{guide.name}" in seen:
            entries.append((Line2D([], [], **guide.line(grey())), guide.name))
    if any(band.get_label() == f"_{BAND}" for axes in panels for band in axes.collections):
        entries.append((Patch(color=grey(), alpha=0.25, linewidth=0), BAND))
    return entries


def _in_view(line: Line2D, axes: Axes) -> bool:
    low, high = axes.get_ylim()
    return any(low <= y <= high for y in np.asarray(line.get_ydata(), float))


def add_legend(figure: Figure, looks: dict[str, Look]) -> None:
    """Beside a lone panel if there is room, or else below. Call it after drawing the lines."""
    handles, names = zip(*legend_entries(figure.axes, looks), strict=True)
    room = figure.get_figwidth() - em()
    size = rcParams["legend.fontsize"]
    texts = [wrapped(name, room - 5 * em(size), size) for name in names]  # a handle takes the rest

    def measured(columns: int) -> tuple[float, float]:
        """The inches that matplotlib would take for a legend in so many columns."""
        box = Legend(figure, handles, texts, ncols=columns, loc="center").get_window_extent()
        return box.width / figure.dpi, box.height / figure.dpi

    width, height = measured(1)
    has_room_beside = room - width >= 2 * NARROWEST_PANEL * em()
    if len(figure.axes) == 1 and has_room_beside and height < figure.get_figheight() - 4 * em():
        figure.legend(handles, texts, loc="outside right center")
        return

    fitting = min(len(texts), MOST_COLUMNS)
    while fitting > 1 and measured(fitting)[0] > room:
        fitting -= 1
    columns = evenly(len(texts), fitting)
    figure.grow(measured(columns)[1] + em(size))
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)
