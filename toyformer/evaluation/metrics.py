"""How a recall is scored, and where a curve of scores crosses a line."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows

NEAR_ENOUGH = 0.25
"""A pixel this near to its value is right too, or middle grey would be right only by chance."""


def identified(drawn: Pictures, rows: Rows, glyphs: GlyphSet) -> Tensor:
    """Whether each recall is nearer to the right glyph than to any other."""
    return glyphs.is_nearest(drawn, rows)


def right_pixels(drawn: Pictures, rows: Rows, glyphs: GlyphSet) -> Tensor:
    """Whether each pixel lies on the right side of middle grey."""
    wanted = glyphs.pixels[rows]
    return ((drawn > 0.5) == (wanted > 0.5)) | ((drawn - wanted).abs() < NEAR_ENOUGH)


def exact(drawn: Pictures, rows: Rows, glyphs: GlyphSet) -> Tensor:
    """Whether every pixel of each recall is right."""
    return right_pixels(drawn, rows, glyphs).flatten(-2).all(-1)


class Metric(NamedTuple):
    """A column of results. It reaches validation, W&B, the curves and the ranking from here."""

    label: str
    axis: str
    """What the numbers mean, as a figure's axis says it."""
    format: str
    measure: Callable[[Pictures, Rows, GlyphSet], Tensor] | None = None
    """Numbers whose mean is the metric. None if a task or an experiment measures it."""
    shown: bool = True
    """Whether it gets a panel among the curves and a column in the ranking."""
    about: str = ""
    """A plain explanation, for report.html."""


METRICS = {
    "isr": Metric(
        "Interference",
        "interference / signal (ISR)",
        ".3g",
        about="The interference-to-signal ratio: what the other memories add to a recall, over "
        "what the wanted one adds. Recall fails above 1.",
    ),
    "identified": Metric(
        "Identified",
        "nearest glyph is the right one",
        ".1%",
        identified,
        about="The share of recalls that are nearer to the right glyph than to any other.",
    ),
    "exact": Metric(
        "Exact",
        "every pixel is right",
        ".1%",
        exact,
        about="The share of recalls in which every pixel is right.",
    ),
    "pixel_accuracy": Metric(
        "Pixels",
        "pixels that are right",
        ".1%",
        right_pixels,
        shown=False,
        about="The share of pixels that are right.",
    ),
    "bits_per_parameter": Metric(
        "Bits per parameter",
        "bits stored / parameters",
        ".2f",
        about="The bits of random bitmaps that the model gives back, for each of its parameters.",
    ),
}


def glyph_scores(drawn: Pictures, rows: Rows, glyphs: GlyphSet) -> dict[str, float]:
    """Every metric that can be read off the drawings of the glyphs in `rows`."""
    return {
        name: metric.measure(drawn.cpu(), rows, glyphs).double().mean().item()
        for name, metric in METRICS.items()
        if metric.measure is not None
    }


def score(table: pd.DataFrame) -> float:
    """The one number that ranks models: the mean of `identified` and `exact` over all M."""
    return float((table["identified"].mean() + table["exact"].mean()) / 2)


def isr_reaches_one(memories: Sequence[float], ratios: Sequence[float]) -> float:
    """The first M with ISR 1, or infinity. ISR² is linear in M, so that is what is interpolated."""
    return _crossing([1, *memories], [0, *(ratio**2 for ratio in ratios)], 1)


def identified_falls_to_half(memories: Sequence[float], shares: Sequence[float]) -> float:
    """The first M at which half are identified: infinity if later, NaN if earlier than all."""
    return math.exp(_crossing([math.log(m) for m in memories], [-s for s in shares], -0.5))


def _crossing(xs: Sequence[float], rising: Sequence[float], level: float) -> float:
    for index, y in enumerate(rising):
        if math.isnan(y) or (y >= level and index == 0):
            return math.nan
        if y >= level:
            share = (level - rising[index - 1]) / (y - rising[index - 1])
            return xs[index - 1] + share * (xs[index] - xs[index - 1])
    return math.inf
