"""Recall against a memory's age: the grid, the curves, and a text that fades as it is written."""

import math

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from toyformer.reporting.animation import HEADER, MARGIN, enlarged, font_for, gif
from toyformer.reporting.axes import labels_of
from toyformer.reporting.curves import READING_ISR, isr_chart, recall_curves
from toyformer.reporting.glyph_figures import recall_grid
from toyformer.reporting.glyph_grid import Ink
from toyformer.reporting.style import Figure
from toyformer.reporting.view import Figures
from toyformer.results import Results

WIDEST_LINE = 1280
"""Pixels. A line of text is enlarged only as far as this."""
MOST_POINTS = 24


def forgetting_figures(results: Results) -> Figures:
    """The glyphs from newest to oldest, and their curves."""
    among = f"among {results.table['memories'].max():,} memories"
    caption = (
        "Left of the line is what was stored. Each column shows how it is recalled once so many "
        "other memories have been written after it."
    )
    yield "grid", recall_grid(results, "age", f"From newest to oldest, {among}", caption)
    yield "curves", recall_curves(results, "age", f"Recall by age {among}")


def age_chart(results: Results) -> Figure | None:
    """`demo interference`'s ISR by age, if any of its stores forgets."""
    curves = []
    for _, first in results.table.drop_duplicates("store").iterrows():
        if (saved := results.pictures.get(f"age/{first['store']}")) is not None:
            ages, ratios = saved[:, saved[0].argsort()]
            # A run may hold hundreds of ages, which would crowd a log axis.
            some = np.unique(np.geomspace(1, len(ages), MOST_POINTS).round().astype(int) - 1)
            setting = first.filter(["store", "label", "dim", "similarity"]).to_dict()
            curves.append(pd.DataFrame({"age": ages[some], "isr": ratios[some], **setting}))
    if not curves:
        return None
    title = f"Forgetting among {results.summary['aged_among']:,} memories"
    caption = f"How well a memory is recalled after others have been written. {READING_ISR}"
    return isr_chart(pd.concat(curves), title, "age", caption)


def writing_animation(results: Results) -> bytes:
    """A frame for each write, with a line for the text and one for each store's recall of it."""
    pictures, table = results.pictures, results.table
    text, words = pictures["writing/text"], pictures["writing/words"].tolist()
    stores = dict(zip(labels_of(table), table["store"], strict=True))
    labels = ["written", *stores]
    font, large = font_for("".join(labels), 16), font_for("", 24)
    left = 2 * MARGIN + math.ceil(max(map(font.getlength, labels)))
    wide, tall = _line(text, words).size
    size = (max(left + wide + MARGIN, 560), HEADER + len(labels) * (tall + MARGIN))

    frames = []
    for index, count in enumerate(pictures["writing/memories"].tolist()):
        frame = Image.new("L", size, 255)
        pen, others = ImageDraw.Draw(frame), count - len(text)
        said = f"The text, then {others:,} other glyphs" if others > 0 else f"Character {count}"
        pen.text((MARGIN, 14), said, 0, large)
        so_far = text * (np.arange(len(text)) < count)[:, None, None]
        lines = [so_far, *(pictures[f"written/{name}"][index] for name in stores.values())]
        for row, (label, glyphs) in enumerate(zip(labels, lines, strict=True)):
            top = HEADER + row * (tall + MARGIN)
            frame.paste(_line(glyphs, words), (left, top))
            pen.text((left - MARGIN, top + tall / 2), label, 0, font, anchor="rm")
        frames.append(frame)
    return gif(frames)


def _line(glyphs: Ink, words: list[int]) -> Image.Image:
    """In one row, with a space between words. Sixteen greys keep the noise cheap to store."""
    line = np.hstack(list(np.insert(glyphs // 16 * 17, np.cumsum(words)[:-1], 0, axis=0)))
    scale = min(WIDEST_LINE // line.shape[1], math.ceil(64 / len(line)))
    return enlarged(line[None], height=scale * len(line))
