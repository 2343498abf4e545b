"""How a recall is scored."""

import itertools
import math
from collections.abc import Callable, Sequence

import pandas as pd
import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures

NEAR_ENOUGH = 0.25
"""A pixel this near to its value is right too, or middle grey would be right only by chance."""


RIVALS = 1024
"""The glyphs that recalls are compared with at a time: few enough to stay in the cache."""


def identified(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether each recall is nearer to the right glyph than to any other.

    It is `glyphs.nearest(drawn) == rows`, but quicker: a recall drops out once it is beaten.
    """
    centred, wanted = glyphs.centred(drawn), rows.flatten()
    own = (centred * glyphs.directions[wanted]).sum(-1)
    standing = torch.ones_like(wanted, dtype=torch.bool)
    for number, rivals in enumerate(glyphs.directions.split(RIVALS)):
        scores = centred[standing] @ rivals.T
        place = wanted[standing]
        here = place // RIVALS == number
        scores[here, place[here] % RIVALS] = -math.inf  # a glyph is not its own rival
        standing[standing.clone()] = scores.amax(-1) < own[standing]
    return standing.view(rows.shape)


def right_pixels(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether each pixel lies on the right side of middle grey."""
    wanted = glyphs.pixels[rows]
    return ((drawn > 0.5) == (wanted > 0.5)) | ((drawn - wanted).abs() < NEAR_ENOUGH)


def exact(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether every pixel of each recall is right."""
    return right_pixels(drawn, rows, glyphs).flatten(-2).all(-1)


GLYPH_METRICS: dict[str, Callable[[Pictures, Indices, GlyphSet], Tensor]] = {
    "identified": identified,
    "exact": exact,
    "pixel_accuracy": right_pixels,
}
"""Each function gives numbers whose mean is the metric. One that is listed here reaches validation
and results.csv and, with a row in `reporting.columns.METRICS`, the curves, the ranking and W&B."""


def glyph_scores(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> dict[str, float]:
    """Every metric that can be read off the drawings of the glyphs in `rows`."""
    return {
        name: metric(drawn.cpu(), rows, glyphs).double().mean().item()
        for name, metric in GLYPH_METRICS.items()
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
    if rising and not rising[0] < level:
        return math.nan
    for (x0, y0), (x1, y1) in itertools.pairwise(zip(xs, rising, strict=False)):
        if not y1 < level:  # a NaN ends the search too, and gives NaN
            return x0 + (level - y0) / (y1 - y0) * (x1 - x0)
    return math.inf
