"""Placing a glyph's ink in a square cell without clipping it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Bitmap = NDArray[np.uint8]
"""A bitmap holds rows of pixels, in which full ink is 255."""


class NoGlyphError(Exception):
    """A character cannot be drawn. The message is the reason."""


def place_in_cell(ink: Image.Image, left: float, top: float, scale: float, size: int) -> Bitmap:
    """Scale `ink` and paste it at (left, top), moving or shrinking it if it would overhang."""
    box = ink.getbbox()
    if box is None:
        raise NoGlyphError("blank")
    ink = ink.crop(box)
    left = left + box[0] * scale
    top = top + box[1] * scale
    scale = min(scale, size / max(ink.size))
    if scale != 1:
        # Enlarging by an integer factor should keep a bitmap's hard edges.
        is_integer = scale == int(scale)
        ink = ink.resize(
            (max(1, round(ink.width * scale)), max(1, round(ink.height * scale))),
            Image.Resampling.NEAREST if is_integer else Image.Resampling.HAMMING,
        )
    x = min(max(round(left), 0), size - ink.width)
    y = min(max(round(top), 0), size - ink.height)
    cell = np.zeros((size, size), np.uint8)
    cell[y : y + ink.height, x : x + ink.width] = np.asarray(ink)
    if not cell.any():
        raise NoGlyphError("blank")
    return cell


def fit_to_cell(ink: Image.Image, size: int) -> Bitmap:
    """Scale a whole picture to the cell's size, and centre it."""
    scale = size / max(ink.size)
    return place_in_cell(
        ink, (size - ink.width * scale) / 2, (size - ink.height * scale) / 2, scale, size
    )
