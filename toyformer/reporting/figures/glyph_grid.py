"""Labelled rows and columns of glyphs, wrapped to the figure's width."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from toyformer.reporting.figures.palette import background, foreground
from toyformer.reporting.figures.style import Figure, FontSize, em, evenly, text_width, wrapped
from toyformer.runs.results import Ink

GAP = 0.12
"""Between two cells, as a share of the mean of a cell's sides."""
LINE = 1.25
"""The height of a line of text, in multiples of the font's size."""


def glyph_grid(
    cells: Sequence[Sequence[Ink | None]],
    rows: Sequence[str],
    columns: Sequence[str],
    title: str,
    caption: str,
    footer: str = "",
    divide: int = 0,
    under: Sequence[Sequence[str]] = (),
) -> Figure:
    """Pictures of one size, with a label for each row and column, or a text `under` each cell.

    A line follows the first `divide` columns. In a narrow figure the rows' labels go above them,
    and the columns that do not fit go on below.
    """
    tall, wide = next(cell for row in cells for cell in row if cell is not None).shape
    gap = 2 * max(1, round(GAP * (tall + wide) / 4))
    shape = (tall + gap) / (wide + gap)
    count = max(map(len, cells))
    size = rcParams["xtick.labelsize"]
    figure = Figure(layout=None)
    width = figure.get_figwidth()
    margin = 0.4 * em()
    room = width - 2 * margin

    # A label may reach under its neighbour, if the neighbour's own is short.
    labelled = [[_widest_word(text, size) for text in row] for row in (columns, *under)]
    pairs = [(a + b) / 2 for row in labelled for a, b in itertools.pairwise(row * 2)]
    lowest = (2.4 if wide > tall else 1.4) * em()  # a cell of several glyphs needs more
    narrowest = min(room, max(lowest / shape, *(each + 0.4 * em() for each in [0, *pairs])))
    beside = max(map(text_width, rows)) + margin if rows else 0
    above = beside > 3 * em() and room - beside < count * max(narrowest, 2.8 * em())
    beside = 0 if above else beside
    across = evenly(count, int((room - beside) / narrowest))
    pitch = min((room - beside) / across, max(narrowest, 6 * em() / shape))
    height = pitch * shape
    left = (width + beside - across * pitch) / 2

    # Coordinates are inches from the top left corner of what lies under the title.
    axes = figure.add_axes((0, 0, 1, 1))
    y = margin

    def write(labels: Sequence[str]) -> float:
        lines = [wrapped(label, max(pitch, _widest_word(label, size)), size) for label in labels]
        for column, text in enumerate(lines):
            axes.text(left + (column + 0.5) * pitch, y, text, ha="center", va="top", size=size)
        return max(
            (LINE * (text.count("\n") + 1.4) * em(size) for text in lines if text), default=0
        )

    for start in range(0, count, across):
        block = slice(start, start + across)
        if any(map(any, under)):  # the labels below would be lost among the cells' own
            y += write(columns[block])
        for index, row in enumerate(cells):
            if rows and above:
                label = wrapped(rows[index], width - left - margin)
                y += LINE * (label.count("\n") + 1.1) * em()
                axes.text(left + pitch * gap / (wide + gap) / 2, y, label, va="bottom")
            elif rows:
                axes.text(left - margin, y + height / 2, rows[index], ha="right", va="center")
            if shown := row[block]:
                extent = (left, left + len(shown) * pitch, y + height, y)
                _draw_row(axes, shown, (tall, wide), gap, extent)
            if start < divide < start + across:
                x = left + (divide - start) * pitch
                axes.plot([x, x], [y, y + height], color=foreground(), lw=0.8, marker="")
            y += height
            y += write(under[index][block]) if under else 0
        y += write(columns[block])
    if footer:
        footer = wrapped(footer, room)
        middle = left + across * pitch / 2 if text_width(footer) < across * pitch else width / 2
        axes.text(middle, y, footer, ha="center", va="top")
        y += LINE * (footer.count("\n") + 1) * em()
    figure.set_figheight(y + margin)
    axes.set(xlim=(0, width), ylim=(y + margin, 0))
    axes.set_axis_off()
    figure.describe(title, caption)
    return figure


def _widest_word(text: str, size: FontSize) -> float:
    """A text with lines of its own keeps them. Any other may break after a space or a hyphen."""
    parts = [text] if "\n" in text else text.replace("-", "- ").split()
    return max((text_width(part, size) for part in parts), default=0)


def _draw_row(
    axes: Axes, cells: Sequence[Ink | None], shape: tuple[int, int], gap: int, extent: Any
) -> None:
    """One row of cells, as one image. Their paper is faintly tinted, so that their edges show."""
    tinted = [np.zeros(shape) if cell is None else 0.06 + 0.94 * cell / 255 for cell in cells]
    row = np.hstack([np.pad(cell, gap // 2) for cell in tinted])
    shades = LinearSegmentedColormap.from_list("ink", [background(), foreground()])
    scale = max(1, 96 // shape[0])  # enlarged here, since some viewers of SVG and PDF would blur it
    sharp = shades(row, bytes=True).repeat(scale, 0).repeat(scale, 1)
    axes.imshow(sharp, extent=extent, aspect="auto", interpolation="none")
