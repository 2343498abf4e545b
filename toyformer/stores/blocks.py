"""The fast form of every gated store: a block of weights at a time, small enough for the cache.

The backward pass computes each block again instead of keeping it, as FlashAttention does
(arXiv 2205.14135), so memory grows with the tokens and not with their square.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from toyformer.stores.shapes import Keys, Queries, Recalled, Values, Weights

BLOCK = 2**19
"""The most weights that a recall holds at once on a CPU."""
GPU_BLOCK = 2**24
ROWS = 256


class Gate(Protocol):
    """The part of a `GatedStore` that is needed here."""

    def with_options(self, **options: Any) -> Self: ...

    def gate_in_place(self, similarity: Weights) -> Weights: ...

    def gate_with_backward(
        self, similarity: Weights, learned: list[Tensor]
    ) -> tuple[Weights, Callable[[Weights], tuple[Tensor, ...]]]: ...


def block_size(tensor: Tensor) -> int:
    """A GPU needs larger blocks than a CPU to stay busy."""
    return BLOCK if tensor.is_cpu else GPU_BLOCK


def fits_one_block(queries: Queries, keys: Keys) -> bool:
    """Whether the plain definition is small enough to be the fast form too."""
    return queries.shape[0] * queries.shape[1] * keys.shape[1] <= block_size(queries)


def recall_in_blocks(
    store: Gate,
    queries: Queries,
    keys: Keys,
    values: Values,
    causal: bool,
    learned: dict[str, Tensor],
) -> Recalled:
    """`gate(queries @ keys.mT) @ values`, with gradients for the `learned` options too."""
    apply: Callable[..., Tensor] = _BlockRecall.apply
    return apply(store, causal, list(learned), queries, keys, values, *learned.values())


Index = tuple[slice, slice]


def _blocks(queries: Queries, keys: Keys, causal: bool) -> Iterator[tuple[Index, list[Index]]]:
    """Each block of queries with the blocks of memories it sees. Causal ones end at its end."""
    (batch, count, _), memories, size = queries.shape, keys.shape[1], block_size(queries)
    rows = min(count, ROWS if queries.is_cpu else 4 * ROWS)
    together = max(1, min(batch, size // (rows * min(rows, memories))))
    columns = size // (together * rows)
    if causal:
        columns = max(rows, columns - columns % rows)
    for first in range(0, batch, together):
        some = slice(first, first + together)
        for row in range(0, count, rows):
            end = min(row + rows, count) if causal else memories
            seen = [(some, slice(at, min(at + columns, end))) for at in range(0, end, columns)]
            yield (some, slice(row, row + rows)), seen


def _hide_future(block: Weights, rows: Index, columns: Index, causal: bool) -> Weights:
    if causal and columns[1].stop > rows[1].start:
        block.tril_(rows[1].start - columns[1].start)
    return block


class _BlockRecall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, store: Gate, causal: bool, names: list[str], *inputs: Tensor) -> Recalled:
        queries, keys, values = inputs[:3]
        ctx.store, ctx.causal, ctx.names = store, causal, names
        ctx.save_for_backward(*inputs)
        recalled = values.new_empty(*queries.shape[:2], values.shape[2])
        for rows, seen in _blocks(queries, keys, causal):
            asking = queries[rows]
            total = recalled.new_zeros(recalled[rows].shape)
            for columns in seen:
                weights = store.gate_in_place(torch.bmm(asking, keys[columns].mT))
                total.baddbmm_(_hide_future(weights, rows, columns, causal), values[columns])
            recalled[rows] = total
        return recalled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Recalled) -> tuple[Tensor | None, ...]:
        queries, keys, values, *learned = ctx.saved_tensors
        learned = [option.detach().requires_grad_() for option in learned]
        store: Gate = ctx.store.with_options(**dict(zip(ctx.names, learned, strict=True)))
        gradients = [torch.zeros_like(x) for x in (queries, keys, values, *learned)]
        to_queries, to_keys, to_values, *to_learned = gradients
        for rows, seen in _blocks(queries, keys, ctx.causal):
            asking, arriving = queries[rows], gradient[rows].contiguous()
            to_asking = asking.new_zeros(asking.shape)
            for columns in seen:
                similarity = torch.bmm(asking, keys[columns].mT)
                weights, through_gate = store.gate_with_backward(similarity, learned)
                to_weights = torch.bmm(arriving, values[columns].mT)
                to_similarity, *to_options = through_gate(
                    _hide_future(to_weights, rows, columns, ctx.causal)
                )
                _hide_future(weights, rows, columns, ctx.causal)
                to_values[columns].add_(torch.bmm(weights.mT, arriving))
                to_keys[columns].add_(torch.bmm(to_similarity.mT, asking))
                to_asking.baddbmm_(to_similarity, keys[columns])
                for total, part in zip(to_learned, to_options, strict=True):
                    total.add_(part)
            to_queries[rows] = to_asking
        return None, None, None, *gradients
