"""Putting ink into a square cell without cutting any of it off."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Bitmap = NDArray[np.uint8]
"""Rows of pixels, in which ink is 255."""


class NoGlyph(Exception):
    """A character cannot be drawn. The message is the reason."""


def place(ink: Image.Image, left: float, top: float, scale: float, size: int) -> Bitmap:
    """Scale `ink` and set it at (left, top). What would overhang is moved in, or made smaller."""
    box = ink.getbbox()
    if box is None:
        raise NoGlyph("blank")
    ink = ink.crop(box)
    left = left + box[0] * scale
    top = top + box[1] * scale
    scale = min(scale, size / max(ink.size))
    if scale != 1:
        whole = scale == int(scale)  # enlarging by a whole factor keeps a bitmap's hard edges
        ink = ink.resize(
            (max(1, round(ink.width * scale)), max(1, round(ink.height * scale))),
            Image.Resampling.NEAREST if whole else Image.Resampling.HAMMING,
        )
    x = min(max(round(left), 0), size - ink.width)
    y = min(max(round(top), 0), size - ink.height)
    cell = np.zeros((size, size), np.uint8)
    cell[y : y + ink.height, x : x + ink.width] = np.asarray(ink)
    if not cell.any():
        raise NoGlyph("blank")
    return cell


def fit(ink: Image.Image, size: int) -> Bitmap:
    """A whole picture, scaled to the cell and centred."""
    scale = size / max(ink.size)
    return place(ink, (size - ink.width * scale) / 2, (size - ink.height * scale) / 2, scale, size)
