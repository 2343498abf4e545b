"""The kernel of causal softmax with decay, for which PyTorch has no fused attention.

It goes through the scores one block of queries at a time, as `BlockwiseKernel` does. Its backward
pass is written by hand, which saves a matrix product and several copies of every block.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.kernels import blocks
from toyformer.stores.runtime.log_decay import (
    LOG_ZERO,
    log_decay_to_end,
    pairwise_log_decay,
    safe_log,
)
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Keys, PerMemoryColumn, Queries, Recalled, Weights

if TYPE_CHECKING:
    from toyformer.stores.base import Store


def decaying_attention(softmax: Store, queries: Queries, memories: Memories) -> Recalled:
    """Return the causal recall for queries that are already multiplied by β.

    `softmax` is the plain store with β = 1, whose rule supplies the second derivatives.
    """
    apply: Callable[..., Tensor] = _DecayingAttention.apply
    return apply(
        softmax, queries, memories.keys, memories.values, memories.strength_or_ones(), memories.keep
    )


def _score_blocks(
    queries: Queries, keys: Keys, strength: PerMemoryColumn, keep: PerMemoryColumn
) -> Iterator[tuple[slice, int, Weights]]:
    """Yield each block's batch slice, first query and scores, in base 2 since `exp2` is faster.

    An earlier memory decays up to the block's start and then up to each query. Those two logs are
    appended to the keys and the queries as extra coordinates. The block's own memories need a
    square matrix of logs.
    """
    (batch, count, _), rows = queries.shape, blocks.max_block_rows(queries)
    log_strength, log_keep = (safe_log(x) / math.log(2) for x in (strength, keep))
    queries, keys = pad(queries / math.log(2), (0, 2), value=1), pad(keys, (0, 2))
    for query_slice in blocks.split_range(count, rows):
        start, end = query_slice.start, query_slice.stop
        keys[:, :start, -2:-1] = log_strength[:, :start] + log_decay_to_end(log_keep[:, :start])
        keys[:, :start, -1] = 1
        queries[:, query_slice, -1:] = log_keep[:, query_slice].cumsum(1)
        diagonal = pairwise_log_decay(log_keep[:, query_slice]).add_(
            log_strength[:, query_slice].mT
        )
        diagonal += diagonal.new_full(diagonal.shape[1:], -math.inf).tril(-1).mT
        sequences_per_block = max(1, blocks.block_size(queries) // (rows * end))
        for batch_slice in blocks.split_range(batch, sequences_per_block):
            scores = torch.bmm(queries[batch_slice, query_slice], keys[batch_slice, :end].mT)
            scores[..., start:].add_(diagonal[batch_slice])
            yield batch_slice, start, scores


def _exp2_(scores: Weights) -> Weights:
    """Return 2^scores in place, with 0 below 2⁻⁶⁰, since tiny numbers slow some CPUs tenfold."""
    return torch.threshold_(scores, -60, -math.inf).exp2_()


class _DecayingAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, softmax: Store, *inputs: Tensor) -> Recalled:
        queries, keys, values, strength, keep = inputs
        recalled, (row_maxima, row_sums) = torch.empty_like(values), keep.new_empty(2, *keep.shape)
        for batch_slice, start, scores in _score_blocks(queries, keys, strength, keep):
            rows, visible = (
                (batch_slice, slice(start, scores.shape[2])),
                (batch_slice, slice(scores.shape[2])),
            )
            # If no memory is visible, the clamp makes every weight 0.
            row_maxima[rows] = row_max = scores.amax(-1, keepdim=True).clamp_(min=LOG_ZERO / 2)
            row_sums[rows] = row_sum = (
                _exp2_(scores.sub_(row_max)).sum(-1, keepdim=True).clamp_(min=1)
            )
            recalled[rows] = torch.bmm(scores, values[visible]).div_(row_sum)
        ctx.softmax = softmax
        ctx.save_for_backward(*inputs, recalled, row_maxima, row_sums)
        return recalled.clone()  # The caller may modify the result in place.

    @staticmethod
    def backward(ctx: Any, grad_output: Recalled) -> tuple[Tensor | None, ...]:
        *inputs, recalled, row_maxima, row_sums = ctx.saved_tensors
        queries, keys, values, strength, keep = inputs
        if torch.is_grad_enabled():
            memories = Memories(keys, values, {"strength": strength, "keep": keep}, keys.shape[1])
            return None, *blocks.differentiable_gradients(
                ctx.softmax, queries, memories, grad_output
            )
        grad_queries, grad_keys, grad_values, grad_strength, grad_keep = (
            x.new_zeros(x.shape) for x in inputs
        )
        # A score's gradient is its weight × (that weight's gradient − the weighted mean of those).
        grad_output = grad_output / row_sums
        means = (grad_output * recalled).sum(-1, keepdim=True)
        for batch_slice, start, scores in _score_blocks(queries, keys, strength, keep):
            end = scores.shape[2]
            rows, visible = (batch_slice, slice(start, end)), (batch_slice, slice(end))
            weights, grad_block = _exp2_(scores.sub_(row_maxima[rows])), grad_output[rows]
            grad_scores = torch.bmm(grad_block, values[visible].mT).sub_(means[rows]).mul_(weights)
            grad_values[visible].add_(torch.bmm(weights.mT, grad_block))
            grad_keys[visible].add_(torch.bmm(grad_scores.mT, queries[rows]))
            grad_queries[rows] = torch.bmm(grad_scores, keys[visible])
            grad_per_memory = grad_scores.sum(1)[..., None]
            grad_strength[visible].add_(grad_per_memory)
            # log keep[t] is in the score of every query from t on for every memory before t.
            grad_keep[batch_slice, 1 : start + 1].add_(grad_per_memory[:, :start].cumsum(1))
            diagonal = (
                grad_scores[..., start:]
                .cumsum(2)
                .add_(grad_scores[..., :start].sum(2, keepdim=True))
            )
            grad_keep[batch_slice, start + 1 : end, 0].add_(diagonal.tril_(-1).sum(1)[:, :-1])
        input_grads = (
            torch.where(x > 0, g / x, 0) for g, x in [(grad_strength, strength), (grad_keep, keep)]
        )
        return None, grad_queries, grad_keys, grad_values, *input_grads
