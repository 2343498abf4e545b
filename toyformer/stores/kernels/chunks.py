"""Splitting a sequence into chunks, and the decay within each chunk.

A recurrent store's causal recall handles a chunk of tokens at once. Each query reads the earlier
chunks through the state, and its own chunk through a small matrix of weights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.runtime.log_decay import log_decay_to_end, pairwise_log_decay, safe_log
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import (
    Matrix,
    PerMemoryColumn,
    Values,
    Weights,
    to_float64,
    to_like,
)
from toyformer.stores.runtime.tracing import is_traced

CHUNK_SIZE = 64
MIN_DECAY = 1e-9
"""The smallest decay of a channel. It is negligible in float32, and its product over half a chunk
does not yet underflow in float64.
"""
Chunks = Float[Tensor, "batch chunks chunk dim"]


def to_chunks(tensor: Float[Tensor, "batch tokens dim"]) -> Chunks:
    """Split a sequence into chunks. The last is padded with zeros, which write nothing."""
    chunk = min(CHUNK_SIZE, tensor.shape[1])
    missing = -tensor.shape[1] % chunk
    padded = pad(tensor, (0, 0, 0, missing)) if missing else tensor
    return torch.unflatten(padded, 1, (-1, chunk))


def from_chunks(chunked: Chunks, tokens: int) -> Tensor:
    """Undo `to_chunks`."""
    joined = chunked.flatten(1, 2)
    return joined if joined.shape[1] == tokens else joined[:, :tokens]


def scale_by(tensor: Tensor, factor: Tensor | None) -> Tensor:
    """Return `tensor * factor`, where a factor of None stands for 1 and costs nothing."""
    return tensor if factor is None else tensor * factor


def decay_rows(rows: Tensor, keep: PerMemoryColumn | None) -> Tensor:
    """Multiply each row by its total decay once the last memory is written."""
    if keep is None or keep.shape[-2] == 1:
        return rows
    return rows * log_decay_to_end(safe_log(keep)).exp()


def decay_state(earlier: Matrix, keep: PerMemoryColumn | None) -> Matrix:
    """Multiply an earlier state by the decay of all these memories."""
    if keep is not None and keep.shape[-2] > 1:
        keep = safe_log(keep).sum(-2, keepdim=True).exp()
    return earlier if keep is None else earlier * keep.mT


def weighted_values(memories: Memories) -> Values:
    """Return the values times their strength and decay, which is all that a plain sum needs."""
    return decay_rows(scale_by(memories.values, memories.strength), memories.keep)


class ChunkDecays(NamedTuple):
    """The products of `keep` within each chunk. The fields are empty if there is no decay."""

    pairwise: Any = None
    """The decay from the column's token to the row's, or 0 if the column's token comes later."""
    from_start: Tensor | None = None
    to_end: Tensor | None = None
    per_chunk: Sequence[Tensor] = ()
    """The factor by which each whole chunk decays the state."""

    def decay_over_chunk(self, chunk: int, matrix: Matrix) -> Matrix:
        return matrix * self.per_chunk[chunk] if self.per_chunk else matrix

    def intra_chunk_weights(self, later: Chunks, earlier: Chunks) -> Weights:
        """Return the causal dot products within each chunk, multiplied by their decay."""
        products = later @ earlier.mT
        return lower_triangle(products) if self.pairwise is None else products * self.pairwise


class ChannelChunkDecays(ChunkDecays):
    """Per-channel decay, with which the decay from token i to token t is a vector, sₜ / sᵢ.

    `pairwise` holds s, the cumulative product of `keep`, and 1 / s. The weights are then one matrix
    product, (x ⊙ s)(y / s)ᵀ. That would overflow in float32, so it uses float64.
    """

    def intra_chunk_weights(self, later: Chunks, earlier: Chunks) -> Weights:
        s, inverse = self.pairwise
        products = (to_float64(later) * s) @ (to_float64(earlier) * inverse).mT
        return to_like(lower_triangle(products), later)


def _channel_decays(keep: Tensor) -> ChunkDecays:
    log_s = to_float64(to_chunks(keep.clamp(min=MIN_DECAY).log())).cumsum(-2)
    from_start = to_like(log_s, keep).exp()
    to_end = to_like(log_s[..., -1:, :] - log_s, keep).exp()
    from_middle = log_s - log_s.detach().narrow(-2, log_s.shape[-2] // 2, 1)
    pairwise = from_middle.exp(), (-from_middle).exp()
    return ChannelChunkDecays(pairwise, from_start, to_end, from_start[..., -1, :, None].unbind(1))


def chunk_decays(keep: PerMemoryColumn | None) -> ChunkDecays:
    if keep is None:
        return ChunkDecays()
    if keep.shape[-1] > 1:
        return _channel_decays(keep)
    log_keep = to_chunks(safe_log(keep))
    pairwise, from_start = pairwise_log_decay(log_keep).exp().tril(), log_keep.cumsum(-2).exp()
    return ChunkDecays(
        pairwise,
        from_start,
        log_decay_to_end(log_keep).exp(),
        from_start[..., -1, :, None].unbind(1),
    )


def states_before_chunks(start: Matrix, updates: Tensor, decays: ChunkDecays) -> Tensor:
    """Return the state before each chunk, where a chunk decays it and then adds its own part."""
    matrices = [start]
    for chunk, added in enumerate(updates.unbind(1)[:-1]):
        matrices.append(decays.decay_over_chunk(chunk, matrices[-1]) + added)
    return torch.stack(matrices, 1)


def lower_triangle(weights: Weights) -> Weights:
    """Return `weights.tril()`, in place unless it is traced, since `torch.func` lacks `tril_`."""
    return weights.tril() if is_traced() else weights.tril_()
