"""Labelled rows and columns of glyphs, wrapped to the figure's width."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from toyformer.reporting.figures.figure import (
    Figure,
    FontSize,
    balanced_columns,
    em,
    text_width,
    wrap_text,
)
from toyformer.reporting.figures.palette import background, foreground
from toyformer.runs.results import Ink

GAP = 0.12
"""The gap between two cells is this fraction of the mean of a cell's sides."""
LINE_HEIGHT = 1.25
"""A line of text is this multiple of the font size high."""


def glyph_grid(
    cells: Sequence[Sequence[Ink | None]],
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    title: str,
    caption: str,
    footer: str = "",
    divider_after: int = 0,
    cell_labels: Sequence[Sequence[str]] = (),
    text_lines: int = 1,
) -> Figure:
    """Draw a grid of equally sized pictures, with labels for its rows, columns or cells.

    A vertical line follows the first `divider_after` columns. In a narrow figure, each row's label
    goes above the row, and the columns that do not fit continue below. Pictures that hold several
    `text_lines` are made tall enough to read.
    """
    cell_height, cell_width = next(cell for row in cells for cell in row if cell is not None).shape
    gap = 2 * max(1, round(GAP * (cell_height + cell_width) / 4))
    aspect = (cell_height + gap) / (cell_width + gap)
    count = max(map(len, cells))
    font_size = rcParams["xtick.labelsize"]
    figure = Figure(layout=None)
    width = figure.get_figwidth()
    margin = 0.4 * em()
    usable_width = width - 2 * margin

    # A label may reach under its neighbour, if the neighbour's own is short. Labels of several
    # lines need a gap wider than a space, or they would read across.
    label_widths = [
        [_widest_word_width(text, font_size) + (em() if "\n" in text else 0) for text in row]
        for row in (column_labels, *cell_labels)
    ]
    pair_widths = [(a + b) / 2 for row in label_widths for a, b in itertools.pairwise(row * 2)]
    # A cell of several glyphs needs more height to stay legible.
    min_height = max(2.4 if cell_width > cell_height else 1.4, 0.65 * text_lines) * em()
    min_pitch = min(
        usable_width,
        max(min_height / aspect, *(pair_width + 0.4 * em() for pair_width in [0, *pair_widths])),
    )
    row_label_width = max(map(text_width, row_labels)) + margin if row_labels else 0
    needed_width = count * max(min_pitch, 2.8 * em())
    labels_above = row_label_width > 3 * em() and usable_width - row_label_width < needed_width
    row_label_width = 0 if labels_above else row_label_width
    ncols = balanced_columns(count, int((usable_width - row_label_width) / min_pitch))
    pitch = min(
        (usable_width - row_label_width) / ncols, max(min_pitch, 6 * text_lines * em() / aspect)
    )
    height = pitch * aspect
    left = (width + row_label_width - ncols * pitch) / 2

    # Coordinates are inches from the top left corner of what lies under the title.
    axes = figure.add_axes((0, 0, 1, 1))
    y = margin

    def write_labels(labels: Sequence[str]) -> float:
        lines = [
            wrap_text(label, max(pitch, _widest_word_width(label, font_size)), font_size)
            for label in labels
        ]
        for column, text in enumerate(lines):
            axes.text(left + (column + 0.5) * pitch, y, text, ha="center", va="top", size=font_size)
        return max(
            (LINE_HEIGHT * (text.count("\n") + 1.4) * em(font_size) for text in lines if text),
            default=0,
        )

    for start in range(0, count, ncols):
        block = slice(start, start + ncols)
        if any(map(any, cell_labels)):  # the labels below would be lost among the cells' own
            y += write_labels(column_labels[block])
        for index, row in enumerate(cells):
            if row_labels and labels_above:
                label = wrap_text(row_labels[index], width - left - margin)
                y += LINE_HEIGHT * (label.count("\n") + 1.1) * em()
                axes.text(left + pitch * gap / (cell_width + gap) / 2, y, label, va="bottom")
            elif row_labels:
                axes.text(left - margin, y + height / 2, row_labels[index], ha="right", va="center")
            if block_cells := row[block]:
                extent = (left, left + len(block_cells) * pitch, y + height, y)
                _draw_row(axes, block_cells, (cell_height, cell_width), gap, extent)
            if start < divider_after < start + ncols:
                x = left + (divider_after - start) * pitch
                axes.plot([x, x], [y, y + height], color=foreground(), lw=0.8, marker="")
            y += height
            y += write_labels(cell_labels[index][block]) if cell_labels else 0
        y += write_labels(column_labels[block])
    if footer:
        footer = wrap_text(footer, usable_width)
        middle = left + ncols * pitch / 2 if text_width(footer) < ncols * pitch else width / 2
        axes.text(middle, y, footer, ha="center", va="top")
        y += LINE_HEIGHT * (footer.count("\n") + 1) * em()
    figure.set_figheight(y + margin)
    axes.set(xlim=(0, width), ylim=(y + margin, 0))
    axes.set_axis_off()
    figure.set_title_and_caption(title, caption)
    return figure


def _widest_word_width(text: str, font_size: FontSize) -> float:
    """Return the width of the widest part of a text that cannot be wrapped.

    A text that has line breaks is kept whole. Any other may break after a space or a hyphen.
    """
    parts = [text] if "\n" in text else text.replace("-", "- ").split()
    return max((text_width(part, font_size) for part in parts), default=0)


def _draw_row(
    axes: Axes, cells: Sequence[Ink | None], shape: tuple[int, int], gap: int, extent: Any
) -> None:
    """Draw a row of cells as one image, on a faint tint that makes their edges visible."""
    tinted = [np.zeros(shape) if cell is None else 0.06 + 0.94 * cell / 255 for cell in cells]
    row = np.hstack([np.pad(cell, gap // 2) for cell in tinted])
    colormap = LinearSegmentedColormap.from_list("ink", [background(), foreground()])
    scale = max(1, 96 // shape[0])  # enlarged here, since some viewers of SVG and PDF would blur it
    upscaled = colormap(row, bytes=True).repeat(scale, 0).repeat(scale, 1)
    axes.imshow(upscaled, extent=extent, aspect="auto", interpolation="none")
