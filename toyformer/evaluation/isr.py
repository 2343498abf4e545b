"""A recall split into its signal and its interference, and the ratio of the two: the ISR."""

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import one_hot

from toyformer.errors import InputError
from toyformer.glyphs.glyph_set import Rows
from toyformer.stores import Store
from toyformer.stores.shapes import Keys, Queries, Values

MAX_ISR = 1e9
"""Reported where the signal has all but vanished, as it does for `delta`'s oldest memories."""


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


def squares(weight: Tensor, interference: Tensor, wanted: Values) -> Tensor:
    """Each query's squared interference and squared signal, as (2, Q), to be summed and pooled."""
    noise, signal = interference.cpu().double(), weight.cpu().double() * wanted.cpu()
    return torch.stack([noise.square().sum(-1), signal.square().sum(-1)])


def pooled_isr(interference: Tensor, signal: Tensor) -> Tensor:
    """From summed `squares`: the ratio of root mean squares, which the formulas predict."""
    return (interference / signal).sqrt().nan_to_num(MAX_ISR).clamp(max=MAX_ISR)


def rescaled(weight: Tensor, interference: Tensor, wanted: Values) -> Values:
    """The recall over its target's weight, which is the target itself if nothing interferes."""
    floor = (interference.abs().amax(-1, keepdim=True) / MAX_ISR).clamp(min=1e-37)
    divisor = torch.where(weight.abs() < floor, floor, weight)
    return (weight * wanted + interference) / divisor


def median(numbers: Tensor) -> float:
    """The usual median; `Tensor.median` takes the lower of two middle values."""
    return float(numbers.quantile(0.5))
