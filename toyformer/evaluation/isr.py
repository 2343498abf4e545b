"""A recall split into its signal and its interference, and the ratio of the two: the ISR."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import one_hot

from toyformer.data.glyphs.glyph_set import Indices
from toyformer.stores import Store
from toyformer.stores.runtime.recall_weights import has_formula_for_weights, is_weighted_sum
from toyformer.stores.runtime.tensors import Keys, Queries, Values

MAX_ISR = 1e9
"""Reported where the signal has all but vanished, as it does for `delta`'s oldest memories."""
LOST_ISR = 1e6
"""From here on a memory is shown as lost. Its signal is near float32's rounding, and a mean or
median that takes in `MAX_ISR` measures only that cap."""


class Recall(NamedTuple):
    """For each query, what was recalled is `weight * wanted + interference`."""

    weight: Tensor
    """That of the query's target: (Q, 1). If the store has no weights it is NaN, and the
    interference is the whole recall."""
    interference: Values
    """What all the other memories add."""
    wanted: Values

    def isr(self) -> Tensor:
        """For each query, the length of the interference over the length of the signal."""
        signal = self.weight[:, 0].abs() * vector_norm(self.wanted, dim=-1).clamp(min=1e-12)
        return ratio(vector_norm(self.interference, dim=-1), signal)

    def median_isr(self) -> float:
        """The usual median; `Tensor.median` would take the lower of two middle values."""
        return float(self.isr().cpu().quantile(0.5))

    def squares(self) -> Tensor:
        """Each query's squared interference and squared signal, as (2, Q), for `pooled_isr`."""
        weight, interference, wanted = (x.cpu().double() for x in self)
        return torch.stack([interference, weight * wanted]).square().sum(-1)

    def rescaled(self) -> Values:
        """The recall over its target's weight, which is the target itself if nothing interferes."""
        weight, interference, wanted = self
        floor = (interference.abs().amax(-1, keepdim=True) / MAX_ISR).clamp(min=1e-37)
        divisor = torch.where(weight.abs() < floor, floor, weight)
        return torch.where(weight.isnan(), interference, (weight * wanted + interference) / divisor)


def split_recall(
    store: Store, queries: Queries, keys: Keys, values: Values, targets: Indices
) -> Recall:
    """What `store` recalls, where each query is for the memory at its place in `targets`."""
    wanted = values[targets]
    if not is_weighted_sum(store, keys.shape[-1], values.shape[-1], keys):
        no_weight = torch.full_like(wanted[:, :1], torch.nan)
        return Recall(no_weight, store.recall(queries, keys, values), wanted)
    if has_formula_for_weights(store):
        weights = store.weights(queries, keys).to(values.dtype)
        weight = weights.gather(1, targets[:, None])
        return Recall(weight, weights.scatter(1, targets[:, None], 0.0) @ values, wanted)
    # All the weights would cost M² here, so mark the targets alone in extra columns of values.
    marks = one_hot(targets, len(keys)).T.to(values.dtype)
    both = store.recall(queries, keys, torch.cat([values, marks], 1))
    recalled, marked = both.split([values.shape[1], len(targets)], 1)
    weight = marked.diagonal()[:, None]
    return Recall(weight, recalled - weight * wanted, wanted)


def pooled_isr(squares: Tensor) -> Tensor:
    """From summed `squares`: the ratio of root mean squares, which the formulas predict."""
    return ratio(*squares.sqrt())


def ratio(interference: Tensor, signal: Tensor) -> Tensor:
    """It is `MAX_ISR` where there is no signal, and NaN where a store has no weights."""
    capped = (interference / signal).nan_to_num(MAX_ISR).clamp(max=MAX_ISR)
    return capped.masked_fill(signal.isnan(), torch.nan)


def no_isr_note(name: str) -> str:
    return f"{name} has no weights and no ISR: its recall is not a weighted sum of the values."
