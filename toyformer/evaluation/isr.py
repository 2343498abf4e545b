"""The ISR: the length of a recall's interference over that of its signal.

Each recall is reduced to the angle whose tangent is that ratio. `measure_isr` then takes the median
over the recalls, for the demos, the app and trained models alike.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import normalize, one_hot

from toyformer.data.glyphs.glyph_set import Indices
from toyformer.stores import Store
from toyformer.stores.runtime.recall_weights import has_formula_for_weights, is_weighted_sum
from toyformer.stores.runtime.tensors import Keys, Queries, Values

MAX_ISR = 1e9
"""This value stands for "no signal" in results."""
LOST_ISR = 1e6
"""From here on a memory counts as lost, since its signal is near float32's rounding."""
MIN_ISR_RECALLS = 256
"""Where few memories count as oldest, a point is repeated until it has this many recalls."""


class Angles(NamedTuple):
    """For each recall, the angle in radians whose tangent is its interference over its signal."""

    radians: Tensor
    chance_cosines: Tensor | None = None
    """Each output's cosine with another recall's target, or NaN if that target is its own too. The
    angles of an exact split come from a store's weights, and have none."""


class ISR(NamedTuple):
    """A measured ISR and its standard error, which is NaN if there is no signal."""

    value: float
    error: float

    def columns(self) -> dict[str, float]:
        return {"isr": self.value, "isr_error": self.error}


def concatenate_angles(samples: Iterable[Angles]) -> Angles:
    """Join samples of one store or model along their first dimension."""
    samples = list(samples)
    chance = [sample.chance_cosines for sample in samples if sample.chance_cosines is not None]
    radians = torch.cat([sample.radians for sample in samples])
    return Angles(radians, torch.cat(chance) if chance else None)


def measure_isr(samples: Iterable[Angles]) -> ISR:
    """Gather the recalls of all the samples, and return the tangent of their median angle."""
    angles, chance_cosines = concatenate_angles(samples)
    # The ranks √n / 2 on either side of the middle lie one standard error from the median.
    half_width = 0.5 / math.sqrt(angles.numel())
    levels = torch.tensor([0.5 - half_width, 0.5, 0.5 + half_width], dtype=angles.dtype)
    low, median, high = angles.quantile(levels).tolist()
    noise = 0.0
    if chance_cosines is not None:
        # Glyphs are not spread evenly about their mean, so even an output that ignores its
        # memories can lean towards most targets. It leans as far towards other recalls' targets.
        bias = chance_cosines.nanquantile(0.5).nan_to_num(0).clamp(min=0).item()
        noise = bias + 3 * (math.cos(low) - math.cos(high)) / 2
    # No ISR lies half-way between a recalled memory and a lost one.
    is_half_lost = (angles.cos() <= 1 / LOST_ISR).double().mean() >= 0.5
    if is_half_lost or math.cos(median) <= noise:
        return ISR(MAX_ISR, math.nan)
    return ISR(math.tan(median), (high - low) / 2 / math.cos(median) ** 2)


def measure_isr_by_query(samples: Sequence[Angles]) -> list[ISR]:
    """Return an ISR for each query, which every trial asked in the same order."""
    count = samples[0].radians.shape[-1]
    radians, chance = concatenate_angles(samples)
    by_query = radians.view(-1, count).T
    chance_by_query = [None] * count if chance is None else list(chance.view(-1, count).T)
    return [measure_isr([angles]) for angles in map(Angles, by_query, chance_by_query)]


def output_angles(outputs: Tensor, targets: Tensor) -> Angles:
    """Return the angle between each output and its target, both less the mean of the values.

    An output that is empty or not finite counts as a right angle.
    """
    outputs, directions = outputs.cpu().double(), normalize(targets.cpu().double(), dim=-1)
    signal = (outputs * directions).sum(-1, keepdim=True)
    interference = vector_norm(outputs - signal * directions, dim=-1)
    is_usable = outputs.isfinite().all(-1) & outputs.any(-1)
    radians = torch.atan2(interference, signal[..., 0]).where(is_usable, math.pi / 2)
    # Half-way round the batch lies another sequence, if there are several.
    others = directions.flatten(0, -2).roll(radians.numel() // 2, 0).view_as(directions)
    chance = (outputs * others).sum(-1) / vector_norm(outputs, dim=-1)
    is_same_target = (others == directions).all(-1)
    return Angles(radians, chance.where(is_usable, 0).masked_fill(is_same_target, torch.nan))


class Recall(NamedTuple):
    """What a store recalled for each query, split as `weight * wanted + interference`."""

    weight: Tensor
    """The weight of each query's target, as (..., queries, 1). If the store's recall is not a
    weighted sum, this is NaN and `interference` is the whole recall."""
    interference: Values
    wanted: Values

    def angles(self, mean_value: Tensor | float = 0.0) -> Angles:
        """Return the angles of the exact split or, if the store has none, of its output."""
        if self.weight.isnan().all():
            return output_angles(self.interference - mean_value, self.wanted - mean_value)
        return Angles(self._ratios().nan_to_num(MAX_ISR).atan())

    def is_lost(self) -> Tensor:
        """Return whether each target has next to no weight in its recall."""
        return self._ratios() >= LOST_ISR

    def _ratios(self) -> Tensor:
        weight, interference, wanted = (x.cpu().double() for x in self)
        signal = weight[..., 0].abs() * vector_norm(wanted, dim=-1).clamp(min=1e-12)
        return torch.where(signal == 0, math.inf, vector_norm(interference, dim=-1) / signal)

    def rescaled(self) -> Values:
        """Return the recall over its target's weight, which is the target if nothing interferes."""
        weight, interference, wanted = self
        floor = (interference.abs().amax(-1, keepdim=True) / MAX_ISR).clamp(min=1e-37)
        divisor = torch.where(weight.abs() < floor, floor, weight)
        return torch.where(weight.isnan(), interference, (weight * wanted + interference) / divisor)


def split_recall(
    store: Store, queries: Queries, keys: Keys, values: Values, targets: Indices
) -> Recall:
    """Recall and split, where each query asks for the memory at its position in `targets`.

    The tensors may have a batch of trials, which all ask for the same positions.
    """
    wanted = values[..., targets, :]
    if not is_weighted_sum(store, keys.shape[-1], values.shape[-1], keys):
        no_weight = torch.full_like(wanted[..., :1], torch.nan)
        return Recall(no_weight, store.recall(queries, keys, values), wanted)
    if has_formula_for_weights(store):
        weights = store.weights(queries, keys).to(values.dtype)
        index = targets[:, None].expand(*weights.shape[:-1], 1)
        return Recall(weights.gather(-1, index), weights.scatter(-1, index, 0.0) @ values, wanted)
    # All the weights would cost M² here, so mark the targets alone in extra columns of values.
    marks = one_hot(targets, keys.shape[-2]).T.to(values.dtype).expand(*values.shape[:-1], -1)
    both = store.recall(queries, keys, torch.cat([values, marks], -1))
    recalled, marked = both.split([values.shape[-1], len(targets)], -1)
    weight = marked.diagonal(0, -2, -1)[..., None]
    return Recall(weight, recalled - weight * wanted, wanted)
