"""The kernel of `window`, whose time and state do not grow with the memories outside it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.kernels.attention import AttentionKernel, attend
from toyformer.stores.kernels.blocks import BlockwiseKernel
from toyformer.stores.kernels.chunks import from_chunks, to_chunks
from toyformer.stores.runtime.log_decay import LOG_ZERO
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import PerMemoryColumn, Queries, Recalled, State


class WindowKernel(AttentionKernel):
    """Its state is the last window, with each memory's fade multiplied into its strength."""

    def write(self, state: State, memories: Memories) -> State:
        return self._last_window(self.memories_in(super().write(state, memories)))

    def size(self, memories: int, dim: int, value_dim: int) -> float:
        return super().size(min(memories, self.store.span(dim)), dim, value_dim)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        (batch, asked, dim), count = queries.shape, memories.length
        span = self.store.span(dim)
        if count <= span:
            return super().recall(queries, memories)
        if not memories.causal_queries:
            return super().recall(queries, self.memories_in(self._last_window(memories)))
        if memories.keep is not None:
            return BlockwiseKernel.recall(self, queries, memories)
        queries, keys = self.append_log_weights(queries, memories)
        # A chunk of queries sees the window as it was when the chunk began, and the chunk itself.
        queries, written = to_chunks(queries), memories.is_written()
        chunk = queries.shape[2]
        places, filled = _last_written(written, slice(count - asked, count, chunk), span)
        own = torch.arange(count - asked, count, device=keys.device).expand(batch, -1)
        places = torch.cat([places, to_chunks(own[..., None])[..., 0]], 2)
        filled = torch.cat([filled, to_chunks(written[:, -asked:])], 2).flatten(0, 1)
        keys, values = (_rows(x, places).flatten(0, 1) for x in (keys, memories.values))
        ages = Memories(keys, values, {"strength": filled}, chunk).age()
        seen = ((ages < span) & filled.mT).tril(span)
        bias = torch.where(seen, 0, keys.new_full((), LOG_ZERO))
        recalled = attend(queries.flatten(0, 1), keys, values, False, bias)
        if memories.strength is not None:
            recalled = recalled * seen.any(-1, keepdim=True)
        return from_chunks(recalled.unflatten(0, (batch, -1)), asked)

    def _last_window(self, memories: Memories) -> State:
        keys, values = memories.keys, memories.values
        batch, count, dim = keys.shape
        span, unused = min(self.store.span(dim), count), keys.new_zeros(batch, 0, 1)
        if not memories.inputs:
            return keys[:, -span:].clone(), values[:, -span:].clone(), unused, unused.clone()
        last = _last_written(memories.is_written(), slice(count, None), span)
        places, filled = (x[:, 0] for x in last)
        strength = _rows(memories.write_weights().mT, places) * filled
        return _rows(keys, places), _rows(values, places), strength, unused


def _last_written(written: PerMemoryColumn, ends: slice, size: int) -> tuple[Tensor, Tensor]:
    """For each end, where the last `size` memories before it are, and whether there are so many."""
    before = pad(written[..., 0].cumsum(1), (1, 0))[:, ends]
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
