"""Figures made of glyphs: the recall grid, the contact sheet and the gradient demo."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams

from toyformer.reporting.axes import axis_name, labels_of, short
from toyformer.reporting.explanations import conditions
from toyformer.reporting.glyph_grid import Ink, glyph_grid
from toyformer.reporting.style import Figure, em
from toyformer.results import Results
from toyformer.tasks import task_class

__all__ = ["Ink", "contact_sheet", "gradient_grid", "recall_grid", "references", "side_by_side"]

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


def references(results: Results) -> dict[str, Ink]:
    """What was stored and, if a damaged copy was the query, that too."""
    # A model can be asked for a glyph that its weights never stored.
    fixed = "task" in results.summary and task_class(results.summary["task"]).fixed_memories
    title = "wanted" if fixed else "stored"
    shown = {title: results.pictures["stored"]}
    if "cue" in results.pictures:
        shown["cue"] = results.pictures["cue"]
    return shown


def recall_grid(
    results: Results, x: str = "memories", title: str = "", caption: str = ""
) -> Figure:
    """A row for each store, and a column for each number of memories, or value of `x`."""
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
    title = title or f"{subject} as each {drawer} {'it' if len(text) == 1 else 'them'}"
    caption = caption or (
        "Each row shows the same recall as more memories are stored beside it. "
        "Left of the line is what should come back"
        + (", and the damaged copy that was the query." if "cue" in first else ".")
    )
    columns = [*first, *map(short, counts)]
    return glyph_grid(
        cells,
        labels,
        columns,
        title + conditions(results),
        caption,
        axis_name(x),
        divide=len(first),
    )


def contact_sheet(results: Results) -> Figure:
    """The glyphs of a table or, of a large one, an even sample."""
    glyphs, total = list(results.pictures["sheet"]), int(results.summary["glyphs"])
    shown, fitting = len(glyphs), int(rcParams["figure.figsize"][0] / (1.6 * em()))
    across = min(32, fitting, math.ceil(math.sqrt(2 * shown)))
    cells = [glyphs[start : start + across] for start in range(0, shown, across)]
    title = f"{shown:,} of {total:,} glyphs" if shown < total else f"Glyphs: {total}"
    return glyph_grid(cells, [], [], title, "The glyphs exactly as they would be stored.")


def gradient_grid(results: Results) -> Figure:
    """For each query: the layer's output, the same as a recall, and the glyphs that weigh most."""
    pictures, table = results.pictures, results.table
    parts = {"glyph": "stored", "query": "cue", "layer's output": "output"}
    for label, name in zip(labels_of(table), table["store"], strict=True):
        parts[f"{label} recall"] = f"rebuilt/{name}"
    cells = [
        [*(pictures[key][index] for key in parts.values()), *heaviest]
        for index, heaviest in enumerate(pictures["heaviest"])
    ]
    return glyph_grid(
        cells,
        list(results.summary["text"]),
        [],
        "A layer trained by SGD recalls its training inputs",
        "Left of the line: a glyph, its noisy copy that is the query, the trained layer's answer, "
        "and that answer rebuilt as a recall of the training steps. Right of it: the training "
        "glyphs that weigh most in that recall, with their shares.",
        "right of the line: the training glyphs that weigh most, and their shares",
        divide=len(parts),
        under=[[*parts, *(f"{share:.2%}" for share in shares)] for shares in pictures["shares"]],
    )
