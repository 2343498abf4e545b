"""Recall a block of weights at a time, each small enough for the cache.

The backward pass computes each block again instead of keeping it, as FlashAttention does
(arXiv 2205.14135), so memory grows with the tokens and not with their square.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from toyformer.stores.base import Store
from toyformer.stores.forms import ByWeights
from toyformer.stores.memories import Memories
from toyformer.stores.tensors import Keys, Queries, Recalled, is_traced

BLOCK = 2**19
"""The most weights that a recall holds at once on a CPU."""
GPU_BLOCK = 2**24
ROWS = 256
FEWEST_ROWS = 32
"""Fewer queries than this would not repay reading every key."""

Index = tuple[slice, ...]
Rule = Callable[..., Tensor]
Block = list[Index]
"""Which part of each input a block needs. The first is also its place in the result."""
Grid = list[list[Block]]
"""For each part of the batch, its blocks of rows."""


class ByRows(ByWeights):
    """Any list store's rule, for a few queries at a time."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        if fits_one_block(queries, memories.keys):
            return super().recall(queries, memories)
        return recomputed(*_by_rows(self.store, queries, memories))


def block_size(tensor: Tensor) -> int:
    """A GPU needs larger blocks than a CPU to stay busy, and a compiler unrolls every block."""
    return BLOCK if tensor.is_cpu and not torch.compiler.is_compiling() else GPU_BLOCK


def most_rows(queries: Queries) -> int:
    """How many queries a block may have."""
    return ROWS if queries.is_cpu else 4 * ROWS


def fits_one_block(queries: Queries, keys: Keys) -> bool:
    """Whether the plain definition is small enough to be the fast form too."""
    return queries.shape[0] * queries.shape[1] * keys.shape[1] <= block_size(queries)


def recomputed(rule: Rule, grid: Grid, inputs: Sequence[Tensor]) -> Tensor:
    """`rule` on every block of the grid, joined, keeping only the inputs for the backward pass."""
    if torch.compiler.is_dynamo_compiling():
        return _joined(lambda *parts: checkpoint(rule, *parts, use_reentrant=False), grid, inputs)
    if is_traced():
        return _joined(rule, grid, inputs)
    apply: Rule = _Recomputed.apply
    return apply(rule, grid, *inputs)


def differentiable_gradients(
    store: Store, queries: Queries, memories: Memories, arriving: Recalled
) -> list[Tensor]:
    """A recall's backward pass by its rule, for when a second derivative is wanted."""
    return _gradients(*_by_rows(store, queries, memories), arriving)


def learned_options(store: Store) -> dict[str, Tensor]:
    return {name: x for name, x in vars(store).items() if isinstance(x, Tensor) and x.requires_grad}


def _by_rows(store: Store, queries: Queries, memories: Memories) -> tuple[Rule, Grid, list[Tensor]]:
    written, causal = (
        [memories.keys, memories.values, *memories.inputs.values()],
        memories.causal_queries,
    )
    learned = {} if is_traced() else learned_options(store)  # a tracer follows them by itself

    def rule(asking: Queries, keys: Keys, values: Tensor, *rest: Tensor) -> Recalled:
        inputs = dict(zip(memories.inputs, rest, strict=False))
        options = dict(zip(learned, rest[len(inputs) :], strict=True))
        seen = Memories(keys, values, inputs, asking.shape[1] if causal else 0)
        return ByWeights(store.with_options(**options)).recall(asking, seen)

    (batch, asked, _), count, size = queries.shape, memories.length, block_size(queries)
    rows = min(asked, max(FEWEST_ROWS, min(size // count, most_rows(queries))))
    together = max(1, size // (rows * count))

    def needs(some: slice, row: int) -> Block:
        seen = slice(count - asked + row + rows if causal else count)
        asking: Block = [(some, slice(row, row + rows))]
        return asking + [(some, seen)] * len(written) + [()] * len(learned)

    parts = [slice(first, first + together) for first in range(0, batch, together)]
    grid = [[needs(some, row) for row in range(0, asked, rows)] for some in parts]
    return rule, grid, [queries, *written, *learned.values()]


def _parts(inputs: Sequence[Tensor], block: Block) -> list[Tensor]:
    return [x[index] for x, index in zip(inputs, block, strict=True)]


def _joined(rule: Rule, grid: Grid, inputs: Sequence[Tensor]) -> Tensor:
    return torch.cat([torch.cat([rule(*_parts(inputs, b)) for b in rows], 1) for rows in grid])


def _gradients(rule: Rule, grid: Grid, inputs: Sequence[Tensor], arriving: Tensor) -> list[Tensor]:
    """The backward pass of `_joined`. It can itself be differentiated."""
    totals, again = [torch.zeros_like(x) for x in inputs], torch.is_grad_enabled()
    wanted = [n for n, x in enumerate(inputs) if x.requires_grad]
    for block in (block for rows in grid for block in rows):
        with torch.enable_grad():
            parts = _parts(inputs, block)
            result = rule(*parts)
        if not result.requires_grad:  # a step function, say
            continue
        found = torch.autograd.grad(
            result,
            [parts[n] for n in wanted],
            arriving[block[0]],
            create_graph=again,
            materialize_grads=True,
        )
        for n, part in zip(wanted, found, strict=True):
            totals[n][block[n]].add_(part)
    return totals


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: Rule, grid: Grid, *inputs: Tensor) -> Tensor:
        ctx.rule, ctx.grid = rule, grid
        ctx.save_for_backward(*inputs)
        # Into one tensor. Small results kept between large freed blocks would waste the gaps.
        whole = inputs[0].new_empty(0)
        for block in (block for rows in grid for block in rows):
            part = rule(*_parts(inputs, block))
            if whole.ndim == 1:
                whole = part.new_empty(*inputs[0].shape[:2], part.shape[-1])
            whole[block[0]] = part
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with torch.autocast(gradient.device.type, enabled=False):
            return None, None, *_gradients(ctx.rule, ctx.grid, ctx.saved_tensors, gradient)
