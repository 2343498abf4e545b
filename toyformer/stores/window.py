"""Sliding-window attention: exact recall of the newest memories, and none of the rest."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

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
from toyformer.stores.softmax import Softmax
from toyformer.stores.states import State


@dataclass(frozen=True)
class Window(Softmax):
    """`softmax` over the last `size` memories that were written: d of them unless it is given."""

    size: Annotated[int | None, Bounds(low=1, high=2**60, whole=True)] = None
    family: ClassVar[str] = "selective"
    forgets: ClassVar[bool] = True

    def _scores(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        written = (_strength(memories) > 0).cumsum(1)
        now = written[:, -queries.shape[1] if causal else -1 :]
        too_old = written.mT <= now - self._size(queries.shape[-1])
        return super()._scores(queries, memories, causal).masked_fill(too_old, fading.LOG_ZERO)

    def _size(self, dim: int) -> int:
        return self.size or dim

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        (batch, asked, dim), count = queries.shape, memories.count
        if count <= self._size(dim):
            return super()._recall(queries, memories, causal)
        if memories.keep is not None:
            return blocks.recall_by_rows(self, queries, memories, causal)
        if not causal:
            return super()._recall(queries, Memories.kept_in(self._trimmed(memories)), causal)
        # A chunk of queries sees the window as it was when the chunk began, and the chunk itself.
        whole = memories.keys, memories.values, _strength(memories)
        queries, own = in_chunks(queries), [in_chunks(x[:, count - asked :]) for x in whole]
        starts = torch.arange(count - asked, count, queries.shape[2], device=queries.device)
        windows = _windows(whole, starts, self._size(dim))
        seen = (torch.cat(both, 2).flatten(0, 1) for both in zip(windows, own, strict=True))
        keys, values, strength = seen
        recalled = blocks.recall_by_rows(
            self, queries.flatten(0, 1), Memories(keys, values, strength), causal
        )
        return from_chunks(recalled.unflatten(0, (batch, -1)), asked)

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return min(memories, self._size(dim)) * (dim + value_dim)

    def _write(self, state: State, memories: Memories) -> State:
        return self._trimmed(Memories.kept_in(super()._write(state, memories)))

    def _trimmed(self, memories: Memories) -> State:
        """The last window as a state, with its fade multiplied into its strength."""
        keys, values, strength, keep, _ = memories
        size, unused = (
            min(self._size(keys.shape[-1]), memories.count),
            keys.new_zeros(len(keys), 0, 1),
        )
        if strength is None and keep is None:
            return keys[:, -size:].clone(), values[:, -size:].clone(), unused, unused.clone()
        whole = keys, values, fading.faded(_strength(memories), keep), _strength(memories)
        end = torch.full((1,), memories.count, device=keys.device)
        keys, values, faded, strength = (x[:, 0] for x in _windows(whole, end, size))
        return keys, values, faded * (strength > 0), unused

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


def _windows(tensors: tuple[Tensor, ...], ends: Tensor, size: int) -> list[Tensor]:
    """For each end, the rows of the last `size` memories written before it: (batch, ends, size, ·).

    The last tensor is the strength. It is 0 in the places that no memory has filled yet.
    """
    written = tensors[-1][..., 0] > 0
    (batch, count), device = written.shape, written.device
    before = torch.nn.functional.pad(written.cumsum(1), (1, 0))[:, ends]
    ranks = before[..., None] + torch.arange(-size, 0, device=device)
    in_order = (~written).int().argsort(dim=1, stable=True)
    places = in_order.gather(1, ranks.clamp(min=0).flatten(1))
    rows = (places + count * torch.arange(batch, device=device)[:, None]).flatten()
    chosen = [x.flatten(0, 1).index_select(0, rows).unflatten(0, ranks.shape) for x in tensors]
    return [*chosen[:-1], chosen[-1] * (ranks >= 0)[..., None]]
