"""The metrics that score a recall, and the capacities that are read off their curves."""

import itertools
import math
from collections.abc import Callable, Sequence

import pandas as pd
import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures

PIXEL_TOLERANCE = 0.25
"""A pixel this close to its target also counts, or middle grey would be right only by chance."""


GLYPHS_PER_CHUNK = 1024
"""Recalls are compared with this many glyphs at a time, which is few enough to stay in cache."""


def identified(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Return whether each recall is nearer to its target glyph than to any other.

    This equals `glyphs.nearest(drawn) == rows`, but is faster, because a recall is dropped as soon
    as another glyph beats its target.
    """
    centred, targets = glyphs.subtract_mean(drawn), rows.flatten()
    target_scores = (centred * glyphs.directions[targets]).sum(-1)
    unbeaten = torch.ones_like(targets, dtype=torch.bool)
    for chunk, rivals in enumerate(glyphs.directions.split(GLYPHS_PER_CHUNK)):
        scores = centred[unbeaten] @ rivals.T
        remaining = targets[unbeaten]
        in_chunk = remaining // GLYPHS_PER_CHUNK == chunk
        # A glyph is not its own rival.
        scores[in_chunk, remaining[in_chunk] % GLYPHS_PER_CHUNK] = -math.inf
        unbeaten[unbeaten.clone()] = scores.amax(-1) < target_scores[unbeaten]
    return unbeaten.view(rows.shape)


def correct_pixels(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Return whether each pixel is on the correct side of middle grey, or close to its target."""
    targets = glyphs.pixels[rows]
    return ((drawn > 0.5) == (targets > 0.5)) | ((drawn - targets).abs() < PIXEL_TOLERANCE)


def exact(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Return whether every pixel of each recall is correct."""
    return correct_pixels(drawn, rows, glyphs).flatten(-2).all(-1)


GLYPH_METRICS: dict[str, Callable[[Pictures, Indices, GlyphSet], Tensor]] = {
    "identified": identified,
    "exact": exact,
    "pixel_accuracy": correct_pixels,
}
"""Each function returns numbers whose mean is the metric. A metric listed here appears in
validation and results.csv. With a row in `reporting.columns.METRICS`, it also appears in the
curves, the ranking and W&B."""


def glyph_scores(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> dict[str, float]:
    """Return the mean of every glyph metric, for drawings of the glyphs in `rows`."""
    return {
        name: metric(drawn.cpu(), rows, glyphs).double().mean().item()
        for name, metric in GLYPH_METRICS.items()
    }


def score(table: pd.DataFrame) -> float:
    """Return the number that ranks models: the mean of `identified` and `exact` over all M."""
    return float((table["identified"].mean() + table["exact"].mean()) / 2)


def isr_reaches_one(memories: Sequence[float], ratios: Sequence[float]) -> float:
    """Return the first M at which the ISR is 1, or infinity.

    ISR² is linear in M, so the square is what is interpolated.
    """
    return _first_crossing([1, *memories], [0, *(ratio**2 for ratio in ratios)], 1)


def identified_falls_to_half(memories: Sequence[float], shares: Sequence[float]) -> float:
    """Return the first M at which half of the recalls are identified.

    The result is infinity if that lies beyond the last point, and NaN if before the first.
    """
    return math.exp(_first_crossing([math.log(m) for m in memories], [-s for s in shares], -0.5))


def _first_crossing(xs: Sequence[float], ys: Sequence[float], level: float) -> float:
    if ys and not ys[0] < level:
        return math.nan
    for (x0, y0), (x1, y1) in itertools.pairwise(zip(xs, ys, strict=False)):
        if not y1 < level:  # a NaN ends the search too, and gives NaN
            return x0 + (level - y0) / (y1 - y0) * (x1 - x0)
    return math.inf
