"""How a recall is scored, and where a curve of scores crosses a line."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import one_hot

from toyformer.errors import InputError
from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows
from toyformer.stores import Store
from toyformer.stores.shapes import Keys, Queries, Values

MAX_ISR = 1e9
"""Reported where the signal has all but vanished, as it does for `delta`'s oldest memories."""
NEAR_ENOUGH = 0.25
"""A pixel this near is right too. Else middle grey, which lies on the cut, is a coin flip."""


def split_recall(
    store: Store, queries: Queries, keys: Keys, values: Values, targets: Rows
) -> tuple[Tensor, Tensor]:
    """Each query's weight on its target, (Q, 1), and the sum of all else it recalls, (Q, dv)."""
    if type(store).weights is not Store.weights:
        weights = store.weights(queries, keys).to(values.dtype)
        weight = weights.gather(1, targets[:, None])
        return weight, weights.scatter(1, targets[:, None], 0.0) @ values
    # All the weights would cost M² here, so mark the targets alone in extra columns of values.
    marks = one_hot(targets, len(keys)).T.to(values.dtype)
    marked = torch.cat([values, marks], 1)
    both = store.recall(queries, keys, marked)
    if not isinstance(both, Tensor) or both.shape != (len(queries), marked.shape[1]):
        raise InputError(f"{type(store).__name__}.recall must return (..., queries, value_dim)")
    recalled, marked = both.split([values.shape[1], len(targets)], 1)
    weight = marked.diagonal()[:, None]
    return weight, recalled - weight * values[targets]


def isr(weight: Tensor, interference: Tensor, wanted: Values) -> Tensor:
    """For each query, the length of the interference over the length of the signal."""
    signal = weight.squeeze(-1).abs() * vector_norm(wanted, dim=-1).clamp(min=1e-12)
    ratio: Tensor = vector_norm(interference, dim=-1) / signal
    return ratio.nan_to_num(MAX_ISR).clamp(max=MAX_ISR)


def rescaled(weight: Tensor, interference: Tensor, wanted: Values) -> Values:
    """The recall over its target's weight, which is the target itself if nothing interferes."""
    floor = (interference.abs().amax(-1, keepdim=True) / MAX_ISR).clamp(min=1e-37)
    divisor = torch.where(weight.abs() < floor, floor, weight)
    return (weight * wanted + interference) / divisor


def median(numbers: Tensor) -> float:
    """The usual median; `Tensor.median` takes the lower of two middle values."""
    return float(numbers.quantile(0.5))


def glyph_scores(drawn: Pictures, rows: Rows, glyphs: GlyphSet) -> dict[str, float]:
    """The shares of recalls that are nearest the right glyph, and that are right once cut at ½."""
    drawn, wanted = drawn.cpu(), glyphs.pixels[rows]
    right = ((drawn > 0.5) == (wanted > 0.5)) | ((drawn - wanted).abs() < NEAR_ENOUGH)
    return {
        "identified": (glyphs.nearest(drawn) == rows).double().mean().item(),
        "exact": right.flatten(-2).all(-1).double().mean().item(),
        "pixel_accuracy": right.double().mean().item(),
    }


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
