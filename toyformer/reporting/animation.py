"""The GIF in which the memories grow. Pillow draws its frames far faster than matplotlib."""

import io
import math
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps

from toyformer.glyphs.fonts import UNIFONT
from toyformer.reporting.glyph_figures import Ink, references, side_by_side
from toyformer.reporting.palette import background, is_dark
from toyformer.results import Results

FRAME_MS, PAUSE_MS = 320, 1800
MARGIN, CAPTION, HEADER = 16, 28, 52


def enlarged(glyphs: Ink, words: list[int] | None = None, height: int = 112) -> Image.Image:
    """Glyphs side by side as dark ink on faint paper, with hard pixels."""
    picture = Image.fromarray(((255 - side_by_side(glyphs, words)) * 0.95).astype("uint8"))
    scale = max(1, height // picture.height)
    return picture.resize((picture.width * scale, picture.height * scale), Image.Resampling.NEAREST)


def recall_animation(results: Results) -> bytes:
    """One frame for each number of memories, with every store's recall side by side."""
    animations = {label: results.animation(label) for label in results.summary["animations"]}
    counts = sorted({count for drawn in animations.values() for count in drawn})
    fixed, words = references(results), results.summary.get("words")
    labels = [*fixed, *animations]
    font, large = font_for("".join(labels), 16), font_for("", 24)
    wide, tall = enlarged(results.pictures["stored"], words).size
    column = max(wide, *(math.ceil(font.getlength(label)) for label in labels)) + MARGIN
    lines = math.ceil(len(labels) / max(1, 1100 // column))
    across, row = math.ceil(len(labels) / lines), tall + CAPTION + MARGIN
    size = (max(across * column + MARGIN, 300), HEADER + lines * row)

    frames = []
    for count in counts:
        frame = Image.new("L", size, 255)
        pen = ImageDraw.Draw(frame)
        pen.text((MARGIN, 14), f"{count:,} memories", 0, large)
        drawn = [*fixed.values(), *(each.get(count) for each in animations.values())]
        for index, (label, glyphs) in enumerate(zip(labels, drawn, strict=True)):
            middle = (MARGIN + column) // 2 + index % across * column
            top = HEADER + index // across * row
            if glyphs is not None:
                frame.paste(enlarged(glyphs, words), (middle - wide // 2, top))
            pen.text((middle, top + tall + 6), label, 0, font, anchor="ma")
        frames.append(frame)
    return gif(frames)


def gif(frames: list[Image.Image]) -> bytes:
    """Grey frames in a loop, with a pause at the last. On a dark background their ink is light."""
    frames = [ImageOps.invert(frame) for frame in frames] if is_dark(background()) else frames
    file, durations = io.BytesIO(), [FRAME_MS] * (len(frames) - 1) + [PAUSE_MS]
    duration = durations if len(frames) > 1 else PAUSE_MS
    frames[0].save(
        file,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=duration,
        loop=0,
        optimize=False,
    )
    return file.getvalue()


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """A font that can draw this text."""
    dejavu = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.FreeTypeFont(dejavu if text.isascii() else UNIFONT, size)
