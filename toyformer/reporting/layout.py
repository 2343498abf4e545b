"""Panels and a legend that fit the figure's width."""

import math
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from toyformer.reporting.axes import BAND, GUIDES, guide_style
from toyformer.reporting.palette import Look, grey
from toyformer.reporting.style import Figure, em, text_width, wrapped
from toyformer.reporting.styles import NARROWEST_PANEL


def chart(
    title: str, count: int = 1, caption: str = "", across: int | None = None, height: float = 1
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, in rows of as many as fit, and at most `across`.

    `height` scales the panels' usual height.
    """
    width, least = rcParams["figure.figsize"]
    fitting = max(1, min(across or count, int(width / (NARROWEST_PANEL * em()))))
    rows = math.ceil(count / fitting)
    columns = fitting if across else math.ceil(count / rows)
    tall = min(max(0.6 * width / columns, least), 1.3 * least)
    figure = Figure(width, rows * max(height * tall, 10 * em()))
    figure.describe(title, caption)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def legend_entries(panels: list[Axes], styles: dict[str, Look]) -> list[tuple[Artist, str]]:
    """Each line's, and one for each kind of guide or band that can be seen in these panels."""
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], **look.line), name) for name, look in styles.items()
    ]
    seen = {line.get_label() for axes in panels for line in axes.lines if _in_view(line, axes)}
    for name in GUIDES:
        if f"_{name}" in seen:
            entries.append((Line2D([], [], **guide_style(name, grey())), name))
    if any(band.get_label() == f"_{BAND}" for axes in panels for band in axes.collections):
        entries.append((Patch(color=grey(), alpha=0.25, linewidth=0), BAND))
    return entries


def _in_view(line: Line2D, axes: Axes) -> bool:
    low, high = axes.get_ylim()
    return any(low <= y <= high for y in np.asarray(line.get_ydata(), float))


def add_legend(figure: Figure, styles: dict[str, Look]) -> None:
    """Beside a lone panel if there is room, or else below. Call it after drawing the lines."""
    handles, names = zip(*legend_entries(figure.axes, styles), strict=True)
    size, width = rcParams["legend.fontsize"], figure.get_figwidth() - em()
    unit, gap = em(size), rcParams["legend.columnspacing"] * em(size)
    handle = (rcParams["legend.handlelength"] + rcParams["legend.handletextpad"]) * unit
    texts = [wrapped(name, width - handle - unit, size) for name in names]
    widths = [handle + text_width(text, size) for text in texts]
    heights = [
        (1.2 * text.count("\n") + 1.1 + rcParams["legend.labelspacing"]) * unit for text in texts
    ]

    def columns_of(lengths: list[float], count: int) -> list[Any]:
        return np.array_split(lengths, count)  # as matplotlib deals the entries out

    roomy = width - max(widths) >= 2 * NARROWEST_PANEL * em()
    if len(figure.axes) == 1 and roomy and sum(heights) < figure.get_figheight() - 5 * em():
        figure.legend(handles, texts, loc="outside right center")
        return
    fitting = [
        count
        for count in range(1, len(texts) + 1)
        if sum(column.max() + gap for column in columns_of(widths, count)) - gap < width - unit
    ]
    count = min(fitting or [1], key=lambda count: math.ceil(len(texts) / count))
    figure.grow(max(column.sum() for column in columns_of(heights, count)) + unit)
    figure.legend(handles, texts, loc="outside lower center", ncols=count)
