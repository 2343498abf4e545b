"""The fast form of causal softmax with a keep, for which PyTorch has no fused kernel.

It goes through the scores a block of queries at a time, as `blocks.recall_by_rows` does. Its
backward pass is written out, which saves a matrix product and several copies of every block.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores import blocks
from toyformer.stores.fading import LOG_ZERO, safe_log, sum_of_later, sums_between
from toyformer.stores.shapes import Column, Keys, Memories, Queries, Recalled, Weights


def attend(plain: blocks.Defined, queries: Queries, memories: Memories) -> Recalled:
    """β is already in the queries, and `plain`, a softmax with β = 1, is the definition."""
    keys, values, strength, keep, _ = memories
    assert keep is not None
    apply: blocks.Rule = _Attend.apply
    strength = torch.ones_like(keep) if strength is None else strength
    return apply(plain, queries, keys, values, strength, keep)


def _logs(strength: Column, keep: Column, start: int, end: int) -> list[Tensor]:
    """Log strength plus log fade, for the queries from `start` to `end`.

    For an earlier memory it is the sum of a part for the memory and a part for the query. For
    those queries' own memories it is a whole square.
    """
    before, since = safe_log(keep[:, :end]).split([start, end - start], 1)
    earlier, own = safe_log(strength[:, :end]).mT.split([start, end - start], 2)
    future = keep.new_full((end - start, end - start), -math.inf).triu(1)
    return [earlier + sum_of_later(before).mT, since.cumsum(1), sums_between(since) + own + future]


def _spans(queries: Queries) -> Iterator[tuple[int, int]]:
    count, rows = queries.shape[1], blocks.most_rows(queries)
    return ((start, min(start + rows, count)) for start in range(0, count, rows))


def _scores(queries: Queries, keys: Keys, logs: list[Tensor]) -> Iterator[tuple[slice, Weights]]:
    """These queries' log weights, a part of the batch at a time. In base 2, as `exp2` is quick."""
    (batch, rows, _), count = queries.shape, keys.shape[1]
    of_memory, of_query, own = (x.detach() for x in logs)
    # The keys end in two spare coordinates, through which the product adds the earlier logs.
    keys[..., -2:] = pad(pad(of_memory.mT, (0, 1), value=1), (0, 0, 0, rows))
    queries = torch.cat([queries, torch.ones_like(of_query), of_query], -1) / math.log(2)
    together = max(1, blocks.block_size(queries) // (rows * count))
    for some in (slice(first, first + together) for first in range(0, batch, together)):
        scores = torch.bmm(queries[some], keys[some].mT)
        scores[..., -rows:].add_(own[some], alpha=1 / math.log(2))
        yield some, scores


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plain: blocks.Defined, *inputs: Tensor) -> Recalled:
        queries, keys, values, strength, keep = inputs
        recalled, wide = torch.empty_like(values), pad(keys, (0, 2))
        tops, totals = keep.new_empty(2, *keep.shape)
        for start, end in _spans(queries):
            logs = _logs(strength, keep, start, end)
            for some, scores in _scores(queries[:, start:end], wide[:, :end], logs):
                rows = some, slice(start, end)
                # Where all is unwritten or cleared, the floor makes every weight 0.
                tops[rows] = scores.amax(-1, keepdim=True).clamp_(min=LOG_ZERO / 2)
                totals[rows] = scores.sub_(tops[rows]).exp2_().sum(-1, keepdim=True).clamp_(min=1)
                recalled[rows] = torch.bmm(scores, values[some, :end])
        ctx.plain = plain
        ctx.save_for_backward(*inputs, recalled.div_(totals), tops, totals)
        return recalled.clone()  # the caller may add to it

    @staticmethod
    def backward(ctx: Any, gradient: Recalled) -> tuple[Tensor | None, ...]:
        queries, keys, values, strength, keep, recalled, tops, totals = ctx.saved_tensors
        if torch.is_grad_enabled():
            memories = Memories(keys, values, strength, keep)
            return None, *blocks.differentiable_gradients(
                ctx.plain, queries, memories, True, gradient
            )
        gates = [x.detach().requires_grad_() for x in (strength, keep)]
        to_queries, to_keys, to_values = (x.new_zeros(x.shape) for x in (queries, keys, values))
        # A score's gradient is its weight × (that weight's gradient − the weighted mean of those).
        gradient = gradient / totals
        means, wide = (gradient * recalled).sum(-1, keepdim=True), pad(keys, (0, 2))
        for start, end in _spans(queries):
            with torch.enable_grad():
                logs = _logs(gates[0], gates[1], start, end)
            to_logs = [x.new_empty(x.shape) for x in logs]
            for some, scores in _scores(queries[:, start:end], wide[:, :end], logs):
                rows, seen = (some, slice(start, end)), (some, slice(end))
                weights, arriving = scores.sub_(tops[rows]).exp2_(), gradient[rows].contiguous()
                to_scores = torch.bmm(arriving, values[seen].mT).sub_(means[rows]).mul_(weights)
                to_values[seen].add_(torch.bmm(weights.mT, arriving))
                to_keys[seen].add_(torch.bmm(to_scores.mT, queries[rows]))
                to_queries[rows] = torch.bmm(to_scores, keys[seen])
                to_logs[0][some] = to_scores[..., :start].sum(1, keepdim=True)
                to_logs[1][some] = to_scores[..., :start].sum(2, keepdim=True)
                to_logs[2][some] = to_scores[..., start:]
            torch.autograd.backward(logs, to_logs)
        return None, to_queries, to_keys, to_values, gates[0].grad, gates[1].grad
