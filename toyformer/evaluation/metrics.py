"""The metrics that score a recall."""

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
    """Return the mean of `identified` and `exact` over all the tested numbers of memories."""
    return float((table["identified"].mean() + table["exact"].mean()) / 2)


def score_error(table: pd.DataFrame) -> float:
    """Return the score's standard error from the sampling of the evaluation batches."""
    recalls = table["recalls"]
    i, e = _smoothed_share(table, "identified"), _smoothed_share(table, "exact")
    # An exact recall is identified too, which gives the covariance.
    variances = (i * (1 - i) + e * (1 - e) + 2 * e * (1 - i)) / (4 * recalls)
    return math.sqrt(variances.sum()) / len(table)


def share_error(table: pd.DataFrame, name: str) -> float:
    """Return the same error for the mean of `identified` or of `exact` alone."""
    share = _smoothed_share(table, name)
    return math.sqrt((share * (1 - share) / table["recalls"]).sum()) / len(table)


def _smoothed_share(table: pd.DataFrame, name: str) -> pd.Series:
    """Add two successes and failures (Agresti and Coull), so a perfect point has an error too."""
    return (table[name] * table["recalls"] + 2) / (table["recalls"] + 4)


def identified_falls_to_half(memories: Sequence[float], shares: Sequence[float]) -> float:
    """Return the first M at which half of the recalls are identified, interpolating in log M.

    The result is infinity if that lies beyond the last point, and NaN if before the first.
    """
    if not shares[0] > 0.5:
        return math.nan
    for (m0, share0), (m1, share1) in itertools.pairwise(zip(memories, shares, strict=True)):
        if not share1 > 0.5:
            return float(m0 * (m1 / m0) ** ((share0 - 0.5) / (share0 - share1)))
    return math.inf
