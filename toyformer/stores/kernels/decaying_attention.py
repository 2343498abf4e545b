"""The fast form of causal softmax with a keep, for which PyTorch has no fused kernel.

It goes through the scores a block of queries at a time, as `blocks.BlockwiseKernel` does. Its
backward pass is written out, which saves a matrix product and several copies of every block.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.blocks import Gradients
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


def attend(softmax: Store, queries: Queries, memories: Memories) -> Recalled:
    """β is already in the queries."""
    apply: blocks.Rule = _Attend.apply
    return apply(
        softmax, queries, memories.keys, memories.values, memories.strength_or_ones(), memories.keep
    )


def _scores(
    queries: Queries, keys: Keys, strength: PerMemoryColumn, keep: PerMemoryColumn
) -> Iterator[tuple[slice, int, Weights]]:
    """Each block's part of the batch, first query, and log weights: in base 2, as `exp2` is quick.

    An earlier memory fades up to the block's start and then up to each query. Those two logs are
    appended to the keys and the queries as extra coordinates. The block's own memories need a
    square of logs.
    """
    (batch, count, _), rows = queries.shape, blocks.max_block_rows(queries)
    log_strength, log_keep = (safe_log(x) / math.log(2) for x in (strength, keep))
    queries, keys = pad(queries / math.log(2), (0, 2), value=1), pad(keys, (0, 2))
    for now in blocks.split_range(count, rows):
        start, end = now.start, now.stop
        keys[:, :start, -2:-1] = log_strength[:, :start] + log_decay_to_end(log_keep[:, :start])
        keys[:, :start, -1] = 1
        queries[:, now, -1:] = log_keep[:, now].cumsum(1)
        own = pairwise_log_decay(log_keep[:, now]).add_(log_strength[:, now].mT)
        own += own.new_full(own.shape[1:], -math.inf).tril(-1).mT
        together = max(1, blocks.block_size(queries) // (rows * end))
        for some in blocks.split_range(batch, together):
            scores = torch.bmm(queries[some, now], keys[some, :end].mT)
            scores[..., start:].add_(own[some])
            yield some, start, scores


def _exp2_(scores: Weights) -> Weights:
    """A weight under 2⁻⁶⁰ is made 0, since far smaller numbers slow some processors tenfold."""
    return torch.threshold_(scores, -60, -math.inf).exp2_()


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, softmax: Store, *inputs: Tensor) -> Recalled:
        queries, keys, values, strength, keep = inputs
        recalled, (tops, totals) = torch.empty_like(values), keep.new_empty(2, *keep.shape)
        for some, start, scores in _scores(queries, keys, strength, keep):
            rows, seen = (some, slice(start, scores.shape[2])), (some, slice(scores.shape[2]))
            # Where all is unwritten or cleared, the floor makes every weight 0.
            tops[rows] = top = scores.amax(-1, keepdim=True).clamp_(min=LOG_ZERO / 2)
            totals[rows] = total = _exp2_(scores.sub_(top)).sum(-1, keepdim=True).clamp_(min=1)
            recalled[rows] = torch.bmm(scores, values[seen]).div_(total)
        ctx.softmax = softmax
        ctx.save_for_backward(*inputs, recalled, tops, totals)
        return recalled.clone()  # the caller may add to it

    @staticmethod
    def backward(ctx: Any, gradient: Recalled) -> Gradients:
        *inputs, recalled, tops, totals = ctx.saved_tensors
        queries, keys, values, strength, keep = inputs
        if torch.is_grad_enabled():
            memories = Memories(keys, values, {"strength": strength, "keep": keep}, keys.shape[1])
            return None, *blocks.differentiable_gradients(ctx.softmax, queries, memories, gradient)
        to_queries, to_keys, to_values, to_strength, to_keep = (
            x.new_zeros(x.shape) for x in inputs
        )
        # A score's gradient is its weight × (that weight's gradient − the weighted mean of those).
        gradient = gradient / totals
        means = (gradient * recalled).sum(-1, keepdim=True)
        for some, start, scores in _scores(queries, keys, strength, keep):
            end = scores.shape[2]
            rows, seen = (some, slice(start, end)), (some, slice(end))
            weights, grad_output = _exp2_(scores.sub_(tops[rows])), gradient[rows]
            to_scores = torch.bmm(grad_output, values[seen].mT).sub_(means[rows]).mul_(weights)
            to_values[seen].add_(torch.bmm(weights.mT, grad_output))
            to_keys[seen].add_(torch.bmm(to_scores.mT, queries[rows]))
            to_queries[rows] = torch.bmm(to_scores, keys[seen])
            by_memory = to_scores.sum(1)[..., None]
            to_strength[seen].add_(by_memory)
            # log keep[t] is in the score of every query from t on for every memory before t.
            to_keep[some, 1 : start + 1].add_(by_memory[:, :start].cumsum(1))
            own = to_scores[..., start:].cumsum(2).add_(to_scores[..., :start].sum(2, keepdim=True))
            to_keep[some, start + 1 : end, 0].add_(own.tril_(-1).sum(1)[:, :-1])
        from_logs = (
            torch.where(x > 0, g / x, 0) for g, x in [(to_strength, strength), (to_keep, keep)]
        )
        return None, to_queries, to_keys, to_values, *from_logs
