"""Separating a picture's ink from its background, the paper."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

MAX_SIDE = 1024
MIN_CONTRAST = 0.02
"""A pixel is ink only if it differs from the paper by more than this fraction of the full range."""


def normalise_picture(picture: Image.Image) -> Image.Image:
    """Apply a picture's EXIF rotation, cap its size, and convert it to 8 bits per channel."""
    if picture.mode.startswith(("I", "F")):
        # A 16-bit file may use only 10 or 12 bits, so its own levels must set the scale.
        levels = np.nan_to_num(np.asarray(ImageOps.exif_transpose(picture), np.float32))
        levels = levels - min(levels.min(), 0)
        picture = Image.fromarray((levels / (levels.max() or 1) * 255).round().astype(np.uint8))
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    return ImageOps.exif_transpose(picture)


def extract_ink(picture: Image.Image) -> Image.Image:
    """Return a picture's ink. The paper is either transparent or the median grey of the border."""
    grey, opacity = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA")) / 255, -1, 0)
    if opacity.min() < 0.5:
        ink = opacity * (1 - 0.75 * grey)  # White on transparency counts as faint ink.
        if grey[opacity > 0].any():
            ink /= ink.max()
    else:
        ink = _subtract_paper(grey)
    return Image.fromarray((ink * 255).round().astype(np.uint8))


def _subtract_paper(grey: NDArray[np.float64]) -> NDArray[np.float64]:
    edge = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    paper = np.quantile(edge, 0.5, method="lower")
    noise = np.median(np.abs(edge - paper))  # This measures noise and uneven lighting.
    # The ink is on whichever side of the paper's grey deviates more.
    # Cubing favours large deviations.
    ink_is_dark = ((grey - paper) ** 3).sum() < 0
    ink = paper - grey if ink_is_dark else grey - paper
    max_contrast = ink.max()
    if noise > max_contrast / 3:  # A photo of a scene has no even paper, so every tone is kept.
        return np.asarray((ink - ink.min()) / np.ptp(ink))
    ink = np.where(ink <= max(MIN_CONTRAST, min(4 * noise, max_contrast / 2)), 0, ink)
    # On pure white or black, grey ink is deliberate. On any other paper it comes from the
    # lighting, so the contrast is stretched.
    grey_is_deliberate = min(paper, 1 - paper) <= MIN_CONTRAST and max_contrast > 0.25
    return ink if grey_is_deliberate or not ink.any() else np.asarray(ink / max_contrast)
