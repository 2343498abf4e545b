"""The kernel of `softmax` and its relatives: PyTorch's fused attention, wherever it applies."""

import math
from typing import Any

import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.decaying_attention import decaying_attention
from toyformer.stores.runtime.log_decay import is_above_log_zero
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Keys, Queries, Recalled, Values, Weights
from toyformer.stores.runtime.tracing import is_traced


class AttentionKernel(blocks.BlockwiseKernel):
    """Strength and decay enter the normaliser too, so the state keeps them beside the values."""

    normalises = True

    @staticmethod
    def gate_in_place(store: Any, similarity: Weights) -> Weights:
        # `exp2_` is twice as fast as `exp_`.
        return similarity.sub_(1).mul_(store.beta / math.log(2)).exp2_()

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        causal = memories.causal_queries > 0
        has_decay = causal and memories.keep is not None
        continues_state = 0 < memories.causal_queries < memories.length
        if (
            blocks.fits_one_block(queries, memories.keys)
            or continues_state
            or (has_decay and is_traced())
        ):
            return super().recall(queries, memories)
        if has_decay:
            return decaying_attention(
                self.store.plain_softmax(1), self.scale_queries(queries, memories), memories
            )
        queries, keys = self.append_log_weights(queries, memories)
        recalled = fused_attention(queries, keys, memories.values, causal)
        if memories.strength is None:
            return recalled
        has_any_memory = (
            memories.visible_count() > 0
            if causal
            else is_above_log_zero(keys[..., -1:]).any(1, keepdim=True)
        )
        return recalled * has_any_memory

    def scale_queries(self, queries: Queries, memories: Memories) -> Queries:
        """Return the queries multiplied by β."""
        beta: Queries = self.store.effective_beta(
            memories.visible_count().to(queries.dtype), memories.dim
        )
        return beta * queries

    def append_log_weights(self, queries: Queries, memories: Memories) -> tuple[Queries, Keys]:
        """Return queries and keys whose dot products are the scores, including strength and decay.

        The log of each memory's strength × decay is appended to its key, and a 1 to each query.
        This works only if that factor is the same for all the queries.
        """
        queries = self.scale_queries(queries, memories)
        if not memories.inputs:
            return queries, memories.keys
        log_weights = memories._replace(causal_queries=0).log_write_weights().mT
        return pad(queries, (0, 1), value=1), torch.cat([memories.keys, log_weights], -1)


class RopeKernel(AttentionKernel):
    """The kernel of `softmax-rope`, which rotates the queries and keys and then runs `softmax`."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        plain = AttentionKernel(self.store.plain_softmax(self.store.beta))
        return plain.recall(*self.store.with_positions(queries, memories))


def fused_attention(
    queries: Queries, keys: Keys, values: Values, causal: bool, bias: Weights | None = None
) -> Recalled:
    """Return softmax(QKᵀ + bias) V. The bias must not need a gradient."""
    dim, value_dim = keys.shape[-1], values.shape[-1]
    # The fused kernel silently forms the whole matrix unless its inputs are 4-D and equally wide.
    width = max(dim, value_dim)
    width += -width % 8  # On CUDA, the width must also be a multiple of 8.
    # The batch stays in dimension 0, since CUDA cannot launch more than 65,535 heads.
    queries, keys, values = (
        (x if x.shape[-1] == width else pad(x, (0, width - x.shape[-1]))).contiguous()[:, None]
        for x in (queries, keys, values)
    )
    mask = None if bias is None else bias[:, None]
    attended = scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal, scale=1)
    # The kernel's backward pass needs its output, so the caller gets a copy that it may modify.
    return attended[..., :value_dim].squeeze(1).clone()
