"""Sliding-window attention: exact recall of the newest memories, and none of the rest."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores import blocks, fading
from toyformer.stores.options import Bounds
from toyformer.stores.predictions import Setting, pooled_softmax_isr
from toyformer.stores.shapes import (
    Column,
    Memories,
    Queries,
    Recalled,
    Weights,
    from_chunks,
    in_chunks,
)
from toyformer.stores.softmax import Softmax, attend
from toyformer.stores.states import State


@dataclass(frozen=True)
class Window(Softmax):
    """`softmax` over the last `size` memories that were written: d of them unless it is given."""

    size: Annotated[int | None, Bounds(low=1, high=2**60, whole=True)] = None
    family: ClassVar[str] = "selective"
    about: ClassVar[str] = (
        "Softmax attention over the last few memories alone. It recalls those sharply, and "
        "nothing of the rest."
    )
    forgets: ClassVar[bool] = True

    def _scores(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        too_old = _ages(memories, queries.shape[1], causal) >= self._size(queries.shape[-1])
        return super()._scores(queries, memories, causal).masked_fill(too_old, fading.LOG_ZERO)

    def _size(self, dim: int) -> int:
        return self.size or dim

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        (batch, asked, dim), count = queries.shape, memories.count
        size = self._size(dim)
        if count <= size:
            return super()._recall(queries, memories, causal)
        if memories.keep is not None:
            return blocks.recall_by_rows(self, queries, memories, causal)
        if not causal:
            return super()._recall(queries, Memories.kept_in(self._trimmed(memories)), causal)
        queries, keys = self._with_logs(queries, memories, causal)
        # A chunk of queries sees the window as it was when the chunk began, and the chunk itself.
        queries, written = in_chunks(queries), _strength(memories).detach() > 0
        chunk = queries.shape[2]
        places, filled = _last_written(written, range(count - asked, count, chunk), size)
        own = torch.arange(count - asked, count, device=keys.device).expand(batch, -1)
        places = torch.cat([places, in_chunks(own[..., None])[..., 0]], 2)
        filled = torch.cat([filled, in_chunks(written[:, -asked:])], 2).flatten(0, 1)
        keys, values = (_rows(x, places).flatten(0, 1) for x in (keys, memories.values))
        ages = _ages(Memories(keys, values, filled), chunk, causal)
        seen = ((ages < size) & filled.mT).tril(size)
        bias = torch.where(seen, 0, keys.new_full((), fading.LOG_ZERO))
        recalled = attend(queries.flatten(0, 1), keys, values, False, bias)
        if memories.strength is not None:
            recalled = recalled * seen.any(-1, keepdim=True)
        return from_chunks(recalled.unflatten(0, (batch, -1)), asked)

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return min(memories, self._size(dim)) * (dim + value_dim)

    def _write(self, state: State, memories: Memories) -> State:
        return self._trimmed(Memories.kept_in(super()._write(state, memories)))

    def _trimmed(self, memories: Memories) -> State:
        """The last window as a state, with its fade multiplied into its strength."""
        keys, values, strength, keep, _ = memories
        batch, count, dim = keys.shape
        size, unused = min(self._size(dim), count), keys.new_zeros(batch, 0, 1)
        if strength is None and keep is None:
            return keys[:, -size:].clone(), values[:, -size:].clone(), unused, unused.clone()
        strength = _strength(memories)
        places, filled = (
            x[:, 0] for x in _last_written(strength > 0, range(count, count + 1), size)
        )
        strength = _rows(fading.faded(strength, keep), places) * filled
        return _rows(keys, places), _rows(values, places), strength, unused

    def _predicted_isr(self, setting: Setting) -> float:
        size, count = self._size(setting.dim), setting.memories
        if count > size and setting.age is None:
            groups = torch.tensor([[0, fading.LOG_ZERO], [size, count - size]], dtype=torch.float64)
            return pooled_softmax_isr(setting, float(self.beta or 1), groups[0], groups[1])
        if (setting.age or 0) >= size:
            return math.inf
        inside = dataclasses.replace(setting, memories=min(count, size), age=None)
        return super()._predicted_isr(inside)


def _strength(memories: Memories) -> Column:
    ones = memories.keys.new_ones(*memories.keys.shape[:2], 1)
    return ones if memories.strength is None else memories.strength


def _ages(memories: Memories, asked: int, causal: bool) -> Tensor:
    """For each query and memory, how many were written after that memory."""
    written = (_strength(memories) > 0).cumsum(1, dtype=torch.int32)
    return written[:, -asked if causal else -1 :] - written.mT


def _last_written(written: Column, ends: range, size: int) -> tuple[Tensor, Tensor]:
    """For each end, where the last `size` memories before it are, and whether there are so many."""
    before = pad(written[..., 0].cumsum(1), (1, 0))[:, ends.start : ends.stop : ends.step]
    ranks = before[..., None] + torch.arange(-size, 0, device=written.device)
    in_order = (~written[..., 0]).int().argsort(dim=1, stable=True)
    places = in_order.gather(1, ranks.clamp(min=0).flatten(1))
    return places.view_as(ranks), ranks[..., None] >= 0


def _rows(tensor: Tensor, places: Tensor) -> Tensor:
    """`tensor[b, places[b]]` for every b, in the way that has the quickest backward pass."""
    batch, count, _ = tensor.shape
    flat = places.flatten(1) + count * torch.arange(batch, device=places.device)[:, None]
    chosen = tensor.flatten(0, 1).index_select(0, flat.flatten())
    return torch.unflatten(chosen, 0, places.shape)
