"""GIFs of labelled glyphs. Pillow draws their frames far faster than matplotlib."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.reporting.figures.figure import balanced_columns
from toyformer.reporting.figures.glyph_images import (
    RecallImages,
    enlarge_glyphs,
    no_signal_label,
    tile_glyphs,
)
from toyformer.reporting.figures.palette import background, is_dark
from toyformer.reporting.figures.titles import format_memories
from toyformer.reporting.tables import stores_by_label
from toyformer.runs.results import Ink, Results

FRAME_MS, PAUSE_MS = 320, 1800
MARGIN, CAPTION, HEADER, WIDTH = 16, 28, 52, 1100
"""These lengths are in pixels. Pictures wrap into rows that are `WIDTH` wide."""
MAX_LINE_WIDTH = 1280
"""A line of text is enlarged to at most this many pixels."""


def recall_animation(results: Results, heading: Callable[[int], str] = format_memories) -> bytes:
    """Return a GIF with a frame for each number of memories, showing every store's recall."""
    recalls = RecallImages(results)
    frames: dict[str, Sequence[Ink | None]] = {}
    for count in recalls.counts:
        drawn = [by_count.get(count) for by_count in recalls.drawn.values()]
        frames[heading(count)] = [*recalls.references.values(), *drawn]
    return _encode_gif(frames, [*recalls.references, *recalls.drawn], recalls.wanted, height=112)


def writing_animation(results: Results) -> bytes:
    """Return a GIF with a frame for each write, showing the text so far and each store's recall."""
    pictures = results.pictures
    text = pictures["writing/text"]
    stores = stores_by_label(results.table)

    def tile_line(glyphs: Ink) -> Ink:
        sixteen_greys = glyphs // 16 * 17  # fewer greys make the noise compress better
        return tile_glyphs(sixteen_greys, pictures["writing/words"].tolist(), 2 * len(text))

    frames: dict[str, Sequence[Ink | None]] = {}
    for index, count in enumerate(pictures["writing/memories"].tolist()):
        others = count - len(text)
        heading = (
            f"The text, then {format_memories(others)}" if others > 0 else f"Character {count}"
        )
        so_far = text * (np.arange(len(text)) < count)[:, None, None]
        recalled = [pictures[f"written/{name}"][index] for name in stores.values()]
        frames[heading] = list(map(tile_line, [so_far, *recalled]))
    line_height, line_width = tile_line(text).shape
    return _encode_gif(
        frames,
        ["written", *stores],
        tile_line(text),
        min(64, MAX_LINE_WIDTH * line_height // line_width),
    )


def _encode_gif(
    frames: dict[str, Sequence[Ink | None]], labels: list[str], sample: Ink, height: int
) -> bytes:
    """Encode the frames as a looping GIF that pauses on the last one.

    Every picture has the size of `sample`, and is enlarged to about `height`.
    """
    dejavu = findfont("DejaVu Sans")
    heading_font = ImageFont.truetype(dejavu, 24)
    label_font = ImageFont.truetype(dejavu if "".join(labels).isascii() else UNIFONT, 16)

    cell_width, cell_height = enlarge_glyphs(sample, height).size
    column_width = math.ceil(max(cell_width, *map(label_font.getlength, labels))) + MARGIN
    row_height = cell_height + CAPTION + MARGIN
    ncols = balanced_columns(len(labels), WIDTH // column_width)
    nrows = math.ceil(len(labels) / ncols)
    longest_heading = math.ceil(max(map(heading_font.getlength, frames)))
    width = max(ncols * column_width, longest_heading + MARGIN) + MARGIN

    images = []
    for heading, pictures in frames.items():
        image = Image.new("L", (width, HEADER + nrows * row_height), 255)
        pen = ImageDraw.Draw(image)
        pen.text((MARGIN, 14), heading, 0, heading_font)
        for index, picture in enumerate(pictures):
            middle = (MARGIN + column_width) // 2 + index % ncols * column_width
            top = HEADER + index // ncols * row_height
            if picture is not None:
                image.paste(enlarge_glyphs(picture, height), (middle - cell_width // 2, top))
                pen.text(
                    (middle, top + cell_height // 2),
                    no_signal_label(picture),
                    0,
                    label_font,
                    anchor="mm",
                )
            pen.text((middle, top + cell_height + 6), labels[index], 0, label_font, anchor="ma")
        images.append(ImageOps.invert(image) if is_dark(background()) else image)

    first, *rest = images
    duration = [FRAME_MS] * len(rest) + [PAUSE_MS] if rest else PAUSE_MS
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
    )
    return file.getvalue()
