"""Figures made of glyphs: the recall grid, the contact sheet and the gradient demo."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from toyformer.reporting.axes import short
from toyformer.reporting.style import Figure
from toyformer.results import Results
from toyformer.tasks import task_class

Ink = NDArray[np.uint8]
GAP = 0.14
LONGEST_WORD = 8
"""Longer runs of characters, as in Chinese, may be broken anywhere."""


def side_by_side(glyphs: Ink, words: Sequence[int] | None = None) -> Ink:
    """(characters, H, W) as one picture: in words of these lengths, wrapped if there are many."""
    count, height, width = glyphs.shape
    words = words or [count]
    across = max([math.ceil(math.sqrt(2 * count)), *(n for n in words if n <= LONGEST_WORD)])
    lines = textwrap.wrap(" ".join("x" * length for length in words), across)
    inked = np.array([[c == "x" for c in line.ljust(max(map(len, lines)))] for line in lines])
    page = np.zeros((*inked.shape, height, width), np.uint8)
    page[inked] = glyphs
    return page.swapaxes(1, 2).reshape(len(lines) * height, -1)


def _grid(
    cells: Sequence[Sequence[Ink | None]],
    rows: Sequence[str],
    columns: Sequence[str],
    title: str,
    caption: str = "",
) -> tuple[Figure, Axes]:
    """Labelled rows and columns of pictures. Cell (r, c) is centred at x = c, y = r."""
    height, width = next(cell for row in cells for cell in row if cell is not None).shape
    gap = 2 * max(1, round(GAP * height / 2))
    mosaic = np.full((len(cells), height + gap, len(cells[0]), width + gap), 255, np.uint8)
    for r, row in enumerate(cells):
        for c, cell in enumerate(row):
            if cell is not None:  # paper is a faint grey, so that each cell's edge shows
                mosaic[r, gap // 2 : -gap // 2, c, gap // 2 : -gap // 2] = (255 - cell) * 0.95
    picture = mosaic.reshape(len(cells) * (height + gap), -1)

    inches = min(0.85 / (height + gap), 17 / picture.shape[1])
    left = 0.3 + 0.105 * max(map(len, rows), default=0)
    top, bottom = 0.6, 0.15 + 0.3 * bool(columns) + 0.3 * bool(caption)
    wide, tall = picture.shape[1] * inches, picture.shape[0] * inches
    figure = Figure(max(left + wide + 0.3, 0.125 * len(title)), top + tall + bottom, layout=None)
    total_wide, total_tall = figure.get_size_inches()
    left += (total_wide - left - wide - 0.3) / 2
    axes = figure.add_axes(
        (left / total_wide, bottom / total_tall, wide / total_wide, tall / total_tall)
    )
    extent = (-0.5, len(cells[0]) - 0.5, len(cells) - 0.5, -0.5)
    # Enlarged here, since some viewers of SVG and PDF would blur the pixels.
    sharp = picture.repeat(max(1, 128 // height), 0).repeat(max(1, 128 // height), 1)
    axes.imshow(np.dstack([sharp] * 3), extent=extent, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_xlabel(caption)
    figure.suptitle(title, y=1 - 0.15 / total_tall)
    return figure, axes


def references(results: Results) -> dict[str, Ink]:
    """What was stored and, if a damaged copy was the query, that too."""
    # A model can be asked for a glyph that its weights never stored.
    fixed = "task" in results.summary and task_class(results.summary["task"]).fixed_memories
    title = "wanted" if fixed else "stored"
    shown = {title: results.pictures["stored"]}
    if "cue" in results.pictures:
        shown["cue"] = results.pictures["cue"]
    return shown


def recall_grid(results: Results) -> Figure:
    """A row for each store, and a column for each number of memories."""
    labels, counts, first = (
        results.summary["animations"],
        results.summary["columns"],
        references(results),
    )
    cells, words = [], results.summary.get("words")
    for label in labels:
        row = [*first.values(), *map(results.animation(label).get, counts)]
        cells.append([None if glyphs is None else side_by_side(glyphs, words) for glyphs in row])
    text = results.summary["text"]
    subject = text if len(text) <= 12 and text.isprintable() and len(words or []) < 2 else "Glyphs"
    drawer = "trained model draws" if "task" in results.summary else "store recalls"
    title = f"{subject} as each {drawer} {'it' if len(text) == 1 else 'them'}"
    figure, axes = _grid(cells, labels, [*first, *map(short, counts)], title, "memories")
    axes.axvline(len(first) - 0.5, color="black", linewidth=0.8)
    return figure


def contact_sheet(results: Results) -> Figure:
    """The glyphs of a table or, of a large one, an even sample."""
    glyphs, total = list(results.pictures["sheet"]), int(results.summary["glyphs"])
    across = min(32, math.ceil(math.sqrt(2 * len(glyphs))))
    glyphs += [None] * (-len(glyphs) % across)
    cells = [glyphs[start : start + across] for start in range(0, len(glyphs), across)]
    shown = len(results.pictures["sheet"])
    return _grid(
        cells, [], [], f"{shown:,} of {total:,} glyphs" if shown < total else f"Glyphs: {total}"
    )[0]


def gradient_grid(results: Results) -> Figure:
    """For each query: the layer's output, the same as a recall, and the glyphs that weigh most."""
    pictures, names = results.pictures, list(results.table["store"].unique())
    parts = {"glyph": "stored", "query": "cue", "layer's\noutput": "output"}
    parts |= {f"{name}\nrecall".replace("-", "-\n", 1): f"rebuilt/{name}" for name in names}
    cells, rows = [], []
    for index, heaviest in enumerate(pictures["heaviest"]):
        cells.append([pictures[key][index] for key in parts.values()] + list(heaviest))
        cells.append([None] * len(cells[-1]))
        rows += [results.summary["text"][index], ""]
    title = "A layer trained by SGD recalls its training inputs"
    figure, axes = _grid(cells, rows, [], title)
    for index, shares in enumerate(pictures["shares"]):
        for column, caption in enumerate([*parts, *(f"{share:.2%}" for share in shares)]):
            axes.text(column, 2 * index + 0.58, caption, ha="center", va="top", fontsize=10)
        few = len(shares) < 5
        caption = "shares" if few else "the training glyphs that weigh most, and their shares"
        middle = len(parts) + (len(shares) - 1) / 2
        axes.text(middle, 2 * index + 0.88, caption, ha="center", va="top", fontsize=10)
    axes.axvline(len(parts) - 0.5, color="black", linewidth=0.8)
    return figure
