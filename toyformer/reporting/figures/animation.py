"""GIFs of labelled glyphs. Pillow draws their frames far faster than matplotlib."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.reporting.figures.palette import background, is_dark
from toyformer.reporting.figures.pictures import Recalls, enlarged, mark_of, side_by_side
from toyformer.reporting.figures.style import evenly
from toyformer.reporting.figures.titles import memories_text
from toyformer.reporting.tables import stores_by_label
from toyformer.runs.results import Ink, Results

FRAME_MS, PAUSE_MS = 320, 1800
MARGIN, CAPTION, HEADER, WIDTH = 16, 28, 52, 1100
"""Pixels. Pictures wrap into rows of this width."""
WIDEST_LINE = 1280
"""Pixels. A line of text is enlarged only as far as this."""


def recall_animation(results: Results, heading: Callable[[int], str] = memories_text) -> bytes:
    """A frame for each number of memories, with every store's recall."""
    recalls = Recalls(results)
    frames: dict[str, Sequence[Ink | None]] = {}
    for count in recalls.counts:
        drawn = [own.get(count) for own in recalls.drawn.values()]
        frames[heading(count)] = [*recalls.references.values(), *drawn]
    return _gif(frames, [*recalls.references, *recalls.drawn], recalls.wanted, height=112)


def writing_animation(results: Results) -> bytes:
    """A frame for each write, with the text so far and each store's recall of it."""
    pictures = results.pictures
    text = pictures["writing/text"]
    stores = stores_by_label(results.table)

    def line(glyphs: Ink) -> Ink:
        sixteen_greys = glyphs // 16 * 17  # which keep the noise cheap to store
        return side_by_side(sixteen_greys, pictures["writing/words"].tolist(), 2 * len(text))

    frames: dict[str, Sequence[Ink | None]] = {}
    for index, count in enumerate(pictures["writing/memories"].tolist()):
        others = count - len(text)
        heading = f"The text, then {memories_text(others)}" if others > 0 else f"Character {count}"
        so_far = text * (np.arange(len(text)) < count)[:, None, None]
        recalled = [pictures[f"written/{name}"][index] for name in stores.values()]
        frames[heading] = list(map(line, [so_far, *recalled]))
    tall, wide = line(text).shape
    return _gif(frames, ["written", *stores], line(text), min(64, WIDEST_LINE * tall // wide))


def _gif(
    frames: dict[str, Sequence[Ink | None]], labels: list[str], sample: Ink, height: int
) -> bytes:
    """The frames in a loop, with a pause at the last.

    Every picture has the size of `sample`, and is enlarged to about `height`.
    """
    dejavu = findfont("DejaVu Sans")
    heading_font = ImageFont.truetype(dejavu, 24)
    label_font = ImageFont.truetype(dejavu if "".join(labels).isascii() else UNIFONT, 16)

    wide, tall = enlarged(sample, height).size
    column = math.ceil(max(wide, *map(label_font.getlength, labels))) + MARGIN
    row = tall + CAPTION + MARGIN
    across = evenly(len(labels), WIDTH // column)
    rows = math.ceil(len(labels) / across)
    longest_heading = math.ceil(max(map(heading_font.getlength, frames)))
    width = max(across * column, longest_heading + MARGIN) + MARGIN

    images = []
    for heading, pictures in frames.items():
        image = Image.new("L", (width, HEADER + rows * row), 255)
        pen = ImageDraw.Draw(image)
        pen.text((MARGIN, 14), heading, 0, heading_font)
        for index, picture in enumerate(pictures):
            middle = (MARGIN + column) // 2 + index % across * column
            top = HEADER + index // across * row
            if picture is not None:
                image.paste(enlarged(picture, height), (middle - wide // 2, top))
                pen.text((middle, top + tall // 2), mark_of(picture), 0, label_font, anchor="mm")
            pen.text((middle, top + tall + 6), labels[index], 0, label_font, anchor="ma")
        images.append(ImageOps.invert(image) if is_dark(background()) else image)

    first, *rest = images
    duration = [FRAME_MS] * len(rest) + [PAUSE_MS] if rest else PAUSE_MS
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
    )
    return file.getvalue()
