"""GIFs of labelled glyphs. Pillow draws their frames far faster than matplotlib."""

import io
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.reporting.figures.figure import balanced_columns, em
from toyformer.reporting.figures.glyph_images import RecallImages, enlarge_glyphs, no_signal_label
from toyformer.reporting.figures.glyph_text import TextLayout
from toyformer.reporting.figures.palette import background, is_dark
from toyformer.reporting.figures.titles import format_memories
from toyformer.reporting.tables import stores_by_label
from toyformer.runs.results import Ink, Results

FRAME_MS, PAUSE_MS = 320, 1800
ASPECT = 9 / 16
"""A frame is at most this tall for its width, like a slide, if its glyphs stay legible."""
MIN_GLYPH_HEIGHT, MAX_GLYPH_HEIGHT = 1.25, 12
"""These are multiples of the font size."""
MAX_LINE_LENGTH = 24
"""A line of text is at most this many cells wide."""


def recall_animation(results: Results, heading: Callable[[int], str] = format_memories) -> bytes:
    """Return a GIF with a frame for each number of memories, showing every store's recall."""
    cell = results.pictures["stored"].shape[-1]
    recalls = RecallImages(results, _max_line_width(cell))
    frames: dict[str, Sequence[Ink | None]] = {}
    for count in recalls.counts:
        drawn = [by_count.get(count) for by_count in recalls.drawn.values()]
        frames[heading(count)] = [*recalls.references.values(), *drawn]
    labels = [*recalls.references, *recalls.drawn]
    return _encode_gif(_draw_frames(frames, labels, recalls.wanted.shape, cell))


def writing_animation(results: Results) -> bytes:
    """Return a GIF with a frame for each write, showing the text so far and each store's recall."""
    pictures = results.pictures
    text = pictures["writing/text"]
    stores, cell = stores_by_label(results.table), text.shape[-1]
    layout = TextLayout(text, pictures["writing/words"].tolist(), _max_line_width(cell))
    frames: dict[str, Sequence[Ink | None]] = {}
    for index, count in enumerate(pictures["writing/memories"].tolist()):
        others = count - len(text)
        heading = (
            f"The text, then {format_memories(others)}" if others > 0 else f"Character {count}"
        )
        so_far = text * (np.arange(len(text)) < count)[:, None, None]
        recalled = [pictures[f"written/{name}"][index] for name in stores.values()]
        # Fewer greys make the noise compress better.
        frames[heading] = [layout.render(glyphs // 16 * 17) for glyphs in [so_far, *recalled]]
    shape = layout.height, layout.width
    return _encode_gif(_draw_frames(frames, ["written", *stores], shape, cell))


def _frame_width_and_em() -> tuple[int, int]:
    """Return the style's figure width and font size in pixels, as its PNGs have them."""
    dpi = rcParams["figure.dpi"] if rcParams["savefig.dpi"] == "figure" else rcParams["savefig.dpi"]
    return int(rcParams["figure.figsize"][0] * dpi), max(1, round(em() * dpi))


def _min_scale(cell: int) -> int:
    return math.ceil(MIN_GLYPH_HEIGHT * _frame_width_and_em()[1] / cell)


def _max_line_width(cell: int) -> int:
    """Return how wide a line of text may be, before it is enlarged, to fit a frame legibly."""
    width, unit = _frame_width_and_em()
    return min(MAX_LINE_LENGTH * cell, (width - 2 * unit) // _min_scale(cell))


def _font_that_fits(texts: Iterable[str], size: float, width: int) -> ImageFont.FreeTypeFont:
    texts = list(texts)
    font = ImageFont.truetype(
        findfont("DejaVu Sans") if "".join(texts).isascii() else UNIFONT, size
    )
    return font.font_variant(size=max(1, size * min(1, width / max(map(font.getlength, texts)))))


def _draw_frames(
    frames: dict[str, Sequence[Ink | None]], labels: list[str], shape: tuple[int, ...], cell: int
) -> list[Image.Image]:
    """Draw each heading above its labelled pictures, which all have this shape.

    The pictures go in the number of columns that lets them be enlarged the most.
    """
    width, unit = _frame_width_and_em()
    usable_width, header, caption = width - unit, 3 * unit, 2 * unit
    heading_font = _font_that_fits(frames, 1.3 * unit, usable_width - unit)
    label_font = _font_that_fits(labels, unit, usable_width - unit)

    def scale_for(ncols: int) -> int:
        row_height = (ASPECT * width - header) / math.ceil(len(labels) / ncols)
        tallest = min((row_height - caption) / shape[0], MAX_GLYPH_HEIGHT * unit / cell)
        return int(min((usable_width // ncols - unit) / shape[1], max(tallest, _min_scale(cell))))

    max_columns = int(usable_width / (max(map(label_font.getlength, labels)) + unit))
    choices = [balanced_columns(len(labels), most) for most in range(max(1, max_columns), 0, -1)]
    ncols = max(choices, key=scale_for)
    picture_height = shape[0] * max(1, scale_for(ncols))
    height = header + math.ceil(len(labels) / ncols) * (picture_height + caption)

    # Drawing text is slow, so the labels are drawn once.
    blank, places = Image.new("L", (width, height), 255), []
    for index, label in enumerate(labels):
        middle = round(unit / 2 + (index % ncols + 0.5) * usable_width / ncols)
        top = header + index // ncols * (picture_height + caption)
        places.append((middle, top))
        ImageDraw.Draw(blank).text(
            (middle, top + picture_height + unit // 5), label, 0, label_font, anchor="ma"
        )
    images = []
    for heading, pictures in frames.items():
        image = blank.copy()
        pen = ImageDraw.Draw(image)
        pen.text((unit, header // 2), heading, 0, heading_font, anchor="lm")
        for picture, (middle, top) in zip(pictures, places, strict=True):
            if picture is not None:
                enlarged = enlarge_glyphs(picture, picture_height)
                image.paste(enlarged, (middle - enlarged.width // 2, top))
                centre = middle, top + picture_height // 2
                pen.text(centre, no_signal_label(picture), 0, label_font, anchor="mm")
        images.append(ImageOps.invert(image) if is_dark(background()) else image)
    return images


def _encode_gif(images: list[Image.Image]) -> bytes:
    """Encode the images as a looping GIF that pauses on the last one."""
    first, *rest = images
    duration = [FRAME_MS] * len(rest) + [PAUSE_MS] if rest else PAUSE_MS
    file = io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False
    )
    return file.getvalue()
