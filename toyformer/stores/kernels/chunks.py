"""A sequence in chunks, and how far things fade within one.

A recurrent store's causal recall takes a chunk of tokens at once. Each query reads the earlier
chunks through their matrix, and its own chunk through a small table of weights.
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
"""For a channel. It is 0 to float32's eye, and half a chunk of it is still within float64."""
Chunks = Float[Tensor, "batch chunks chunk dim"]


def to_chunks(tensor: Float[Tensor, "batch tokens dim"]) -> Chunks:
    """Cut a sequence into chunks. The last is filled with zeros, which write nothing."""
    chunk = min(CHUNK_SIZE, tensor.shape[1])
    missing = -tensor.shape[1] % chunk
    whole = pad(tensor, (0, 0, 0, missing)) if missing else tensor
    return torch.unflatten(whole, 1, (-1, chunk))


def from_chunks(chunked: Chunks, tokens: int) -> Tensor:
    """Undo `to_chunks`."""
    joined = chunked.flatten(1, 2)
    return joined if joined.shape[1] == tokens else joined[:, :tokens]


def scale_by(tensor: Tensor, factor: Tensor | None) -> Tensor:
    """A factor of None stands for 1, and costs nothing."""
    return tensor if factor is None else tensor * factor


def decay_rows(rows: Tensor, keep: PerMemoryColumn | None) -> Tensor:
    """Each row as it is once the last memory is written."""
    if keep is None or keep.shape[-2] == 1:
        return rows
    return rows * log_decay_to_end(safe_log(keep)).exp()


def decay_state(earlier: Matrix, keep: PerMemoryColumn | None) -> Matrix:
    """What was written before all these memories, as it is after them."""
    if keep is not None and keep.shape[-2] > 1:
        keep = safe_log(keep).sum(-2, keepdim=True).exp()
    return earlier if keep is None else earlier * keep.mT


def weighted_values(memories: Memories) -> Values:
    """The values times their strength and fade: all that a sum over memories needs."""
    return decay_rows(scale_by(memories.values, memories.strength), memories.keep)


class ChunkDecays(NamedTuple):
    """Products of keeps inside each chunk. With no keep, there are none."""

    between: Any = None
    """From the column's token to the row's, and 0 where that runs backwards."""
    from_start: Tensor | None = None
    to_end: Tensor | None = None
    whole: Sequence[Tensor] = ()
    """For each chunk, what it fades the matrix by."""

    def decay_over_chunk(self, chunk: int, matrix: Matrix) -> Matrix:
        return matrix * self.whole[chunk] if self.whole else matrix

    def intra_chunk_weights(self, later: Chunks, earlier: Chunks) -> Weights:
        """Each token's dot product with each one up to it in its chunk, faded on the way."""
        products = later @ earlier.mT
        return lower_triangle(products) if self.between is None else products * self.between


class ChannelChunkDecays(ChunkDecays):
    """With a keep for each channel, the fade from token i to token t is a vector, sₜ / sᵢ.

    `between` holds s, the running product of the keeps, and 1 / s. The table is then one product
    of matrices, (x ⊙ s)(y / s)ᵀ. Float32 would overflow there, and float64 does not.
    """

    def intra_chunk_weights(self, later: Chunks, earlier: Chunks) -> Weights:
        s, inverse = self.between
        products = (to_float64(later) * s) @ (to_float64(earlier) * inverse).mT
        return to_like(lower_triangle(products), later)


def _channel_decays(keep: Tensor) -> ChunkDecays:
    log_s = to_float64(to_chunks(keep.clamp(min=MIN_DECAY).log())).cumsum(-2)
    from_start = to_like(log_s, keep).exp()
    to_end = to_like(log_s[..., -1:, :] - log_s, keep).exp()
    from_middle = log_s - log_s.detach().narrow(-2, log_s.shape[-2] // 2, 1)
    between = from_middle.exp(), (-from_middle).exp()
    return ChannelChunkDecays(between, from_start, to_end, from_start[..., -1, :, None].unbind(1))


def chunk_decays(keep: PerMemoryColumn | None) -> ChunkDecays:
    if keep is None:
        return ChunkDecays()
    if keep.shape[-1] > 1:
        return _channel_decays(keep)
    log_keep = to_chunks(safe_log(keep))
    between, from_start = pairwise_log_decay(log_keep).exp().tril(), log_keep.cumsum(-2).exp()
    return ChunkDecays(
        between,
        from_start,
        log_decay_to_end(log_keep).exp(),
        from_start[..., -1, :, None].unbind(1),
    )


def states_before_chunks(start: Matrix, per_chunk: Tensor, decays: ChunkDecays) -> Tensor:
    """The matrix before each chunk, where a chunk fades it and then adds its own."""
    matrices = [start]
    for chunk, added in enumerate(per_chunk.unbind(1)[:-1]):
        matrices.append(decays.decay_over_chunk(chunk, matrices[-1]) + added)
    return torch.stack(matrices, 1)


def lower_triangle(fresh: Weights) -> Weights:
    """`tril` of a tensor that may be overwritten. `torch.func` lacks the quicker in-place form."""
    return fresh.tril() if is_traced() else fresh.tril_()
