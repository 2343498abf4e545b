"""The kernel of `window`, whose time and state do not grow with the memories outside it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.kernels.attention import AttentionKernel, fused_attention
from toyformer.stores.kernels.blocks import BlockwiseKernel
from toyformer.stores.kernels.chunks import from_chunks, to_chunks
from toyformer.stores.runtime.log_decay import LOG_ZERO
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import PerMemoryColumn, Queries, Recalled, State


class WindowKernel(AttentionKernel):
    """Its state is the last window, with each memory's decay multiplied into its strength."""

    def write(self, state: State, memories: Memories) -> State:
        return self._last_window(self.memories_in(super().write(state, memories)))

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        return super().state_size(min(memories, self.store.window_size(dim)), dim, value_dim)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        (batch, num_queries, dim), count = queries.shape, memories.length
        span = self.store.window_size(dim)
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
        indices, filled = _last_written(written, slice(count - num_queries, count, chunk), span)
        chunk_indices = torch.arange(count - num_queries, count, device=keys.device).expand(
            batch, -1
        )
        indices = torch.cat([indices, to_chunks(chunk_indices[..., None])[..., 0]], 2)
        filled = torch.cat([filled, to_chunks(written[:, -num_queries:])], 2).flatten(0, 1)
        keys, values = (_gather_rows(x, indices).flatten(0, 1) for x in (keys, memories.values))
        ages = Memories(keys, values, {"strength": filled}, chunk).age()
        visible = ((ages < span) & filled.mT).tril(span)
        bias = torch.where(visible, 0, keys.new_full((), LOG_ZERO))
        recalled = fused_attention(queries.flatten(0, 1), keys, values, False, bias)
        if memories.strength is not None:
            recalled = recalled * visible.any(-1, keepdim=True)
        return from_chunks(recalled.unflatten(0, (batch, -1)), num_queries)

    def _last_window(self, memories: Memories) -> State:
        keys, values = memories.keys, memories.values
        batch, count, dim = keys.shape
        span, unused = min(self.store.window_size(dim), count), keys.new_zeros(batch, 0, 1)
        if not memories.inputs:
            return keys[:, -span:].clone(), values[:, -span:].clone(), unused, unused.clone()
        last = _last_written(memories.is_written(), slice(count, None), span)
        indices, filled = (x[:, 0] for x in last)
        strength = _gather_rows(memories.write_weights().mT, indices) * filled
        return _gather_rows(keys, indices), _gather_rows(values, indices), strength, unused


def _last_written(written: PerMemoryColumn, ends: slice, size: int) -> tuple[Tensor, Tensor]:
    """Return the indices of the last `size` written memories before each end, and which exist."""
    before = pad(written[..., 0].cumsum(1), (1, 0))[:, ends]
    ranks = before[..., None] + torch.arange(-size, 0, device=written.device)
    written_first = (~written[..., 0]).int().argsort(dim=1, stable=True)
    indices = written_first.gather(1, ranks.clamp(min=0).flatten(1))
    return indices.view_as(ranks), ranks[..., None] >= 0


def _gather_rows(tensor: Tensor, indices: Tensor) -> Tensor:
    """Return `tensor[b, indices[b]]` for every b, in the way that has the fastest backward pass."""
    batch, count, _ = tensor.shape
    flat = indices.flatten(1) + count * torch.arange(batch, device=indices.device)[:, None]
    rows = tensor.flatten(0, 1).index_select(0, flat.flatten())
    return torch.unflatten(rows, 0, indices.shape)
