"""Telling a picture's ink from its paper."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

LARGEST_SIDE = 1024
FAINTEST = 0.02
"""A smaller difference from the paper, as a share of black to white, is not ink."""


def upright(picture: Image.Image) -> Image.Image:
    """A file's picture the right way up, small enough to work on, and with 8 bits to a level."""
    if picture.mode.startswith(("I", "F")):
        # A file of 16 bits may use only 10 or 12, so its own levels must set the scale.
        levels = np.nan_to_num(np.asarray(ImageOps.exif_transpose(picture), np.float32))
        levels = levels - min(levels.min(), 0)
        picture = Image.fromarray((levels / (levels.max() or 1) * 255).round().astype(np.uint8))
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    return ImageOps.exif_transpose(picture)


def ink_of(picture: Image.Image) -> Image.Image:
    """What differs from a picture's paper, which is transparent or like most of its edge."""
    grey, opacity = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA")) / 255, -1, 0)
    if opacity.min() < 0.5:
        ink = opacity * (1 - 0.75 * grey)  # white on nothing is ink too, if faint
        if grey[opacity > 0].any():
            ink /= ink.max()
    else:
        ink = _on_paper(grey)
    return Image.fromarray((ink * 255).round().astype(np.uint8))


def _on_paper(grey: NDArray[np.float64]) -> NDArray[np.float64]:
    edge = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    paper = np.quantile(edge, 0.5, method="lower")
    grain = np.median(np.abs(edge - paper))  # noise, and uneven light
    # Ink lies on the side of the paper's grey that strays further. Cubes favour the far pixels.
    dark = ((grey - paper) ** 3).sum() < 0
    ink = paper - grey if dark else grey - paper
    strongest = ink.max()
    if grain > strongest / 3:  # no even paper, as in a photo of a scene: keep every tone
        return np.asarray((ink - ink.min()) / np.ptp(ink))
    ink = np.where(ink <= max(FAINTEST, min(4 * grain, strongest / 2)), 0, ink)
    # On pure white or black, grey ink was chosen. On any other paper it is a matter of light.
    chosen = min(paper, 1 - paper) <= FAINTEST and strongest > 0.25
    return ink if chosen or not ink.any() else np.asarray(ink / strongest)
