"""Recall a block of weights at a time, each small enough for the cache.

The backward pass computes each block again instead of keeping it, as FlashAttention does
(arXiv 2205.14135), so memory grows with the tokens and not with their square.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from toyformer.stores.shapes import Keys, Memories, Queries, Recalled, Weights, is_traced

BLOCK = 2**19
"""The most weights that a recall holds at once on a CPU."""
GPU_BLOCK = 2**24
ROWS = 256
FEWEST_ROWS = 32
"""Fewer queries than this would not repay reading every key."""
LANES = 4
"""A lone sequence is cut into a batch of so many parts, so that threads need not share a block."""

Index = tuple[slice, ...]
Rule = Callable[..., Tensor]
Block = list[Index]
"""Which part of each input a block needs. The first is also its place in the result."""
Grid = list[list[Block]]
"""For each part of the batch, its blocks of rows."""


class Defined(Protocol):
    """The part of a store that is needed here."""

    def with_options(self, **options: Any) -> Self: ...

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights: ...


class Gate(Defined, Protocol):
    """The part of a `GatedStore` that is needed here."""

    def gate_in_place(self, similarity: Weights) -> Weights: ...

    def gate_with_backward(
        self, similarity: Weights, learned: list[Tensor]
    ) -> tuple[Weights, Callable[[Weights], tuple[Tensor, ...]]]: ...


def block_size(tensor: Tensor) -> int:
    """A GPU needs larger blocks than a CPU to stay busy, and a compiler unrolls every block."""
    return BLOCK if tensor.is_cpu and not torch.compiler.is_compiling() else GPU_BLOCK


def most_rows(queries: Queries) -> int:
    """How many queries a block may have."""
    return ROWS if queries.is_cpu else 4 * ROWS


def fits_one_block(queries: Queries, keys: Keys) -> bool:
    """Whether the plain definition is small enough to be the fast form too."""
    return queries.shape[0] * queries.shape[1] * keys.shape[1] <= block_size(queries)


def recall_by_rows(store: Defined, queries: Queries, memories: Memories, causal: bool) -> Recalled:
    """Any store's `weights @ values`, for a few queries at a time."""
    if fits_one_block(queries, memories.keys):
        return store._weights(queries, memories, causal) @ memories.values
    return recomputed(*_by_rows(store, queries, memories, causal))


def recall_by_tiles(store: Gate, queries: Queries, memories: Memories, causal: bool) -> Recalled:
    """`gate(queries @ keys.mT) @ values`. A plain sum can take a few memories at a time too."""
    if fits_one_block(queries, memories.keys) or is_traced():
        return recall_by_rows(store, queries, memories, causal)
    apply: Rule = _TiledRecall.apply
    learned, (keys, values) = _learned(store), memories[:2]

    def recall(*inputs: Tensor) -> Recalled:
        return apply(store, causal, list(learned), *inputs, *learned.values())

    if causal or len(queries) > 1 or memories.count < LANES:
        return recall(queries, keys, values)
    whole = memories.count - memories.count % LANES
    lanes = [x[0, :whole].unflatten(0, (LANES, -1)) for x in (keys, values)]
    total = recall(queries.expand(LANES, -1, -1), *lanes).sum(0, keepdim=True)
    if whole == memories.count:
        return total
    return total + recall(queries, keys[:, whole:], values[:, whole:])


def recomputed(rule: Rule, grid: Grid, inputs: Sequence[Tensor]) -> Tensor:
    """`rule` on every block of the grid, joined, keeping only the inputs for the backward pass."""
    if torch.compiler.is_dynamo_compiling():
        return _joined(lambda *parts: checkpoint(rule, *parts, use_reentrant=False), grid, inputs)
    if is_traced():
        return _joined(rule, grid, inputs)
    apply: Rule = _Recomputed.apply
    return apply(rule, grid, *inputs)


def differentiable_gradients(
    store: Defined, queries: Queries, memories: Memories, causal: bool, arriving: Recalled
) -> list[Tensor]:
    """A recall's backward pass by the definition, for when a second derivative is wanted."""
    return _gradients(*_by_rows(store, queries, memories, causal), arriving)


def _learned(store: Defined) -> dict[str, Tensor]:
    return {name: x for name, x in vars(store).items() if isinstance(x, Tensor) and x.requires_grad}


def _by_rows(
    store: Defined, queries: Queries, memories: Memories, causal: bool
) -> tuple[Rule, Grid, list[Tensor]]:
    written = {name: x for name, x in memories._asdict().items() if isinstance(x, Tensor)}
    learned = {} if is_traced() else _learned(store)  # a tracer follows them by itself

    def rule(asking: Queries, *parts: Any) -> Recalled:
        seen = Memories(**dict(zip(written, parts, strict=False)))
        options = dict(zip(learned, parts[len(written) :], strict=True))
        return store.with_options(**options)._weights(asking, seen, causal) @ seen.values

    (batch, asked, _), count, size = queries.shape, memories.count, block_size(queries)
    rows = min(asked, max(FEWEST_ROWS, min(size // count, most_rows(queries))))
    together = max(1, size // (rows * count))

    def needs(some: slice, row: int) -> Block:
        seen = slice(count - asked + row + rows if causal else count)
        asking: Block = [(some, slice(row, row + rows))]
        return asking + [(some, seen)] * len(written) + [()] * len(learned)

    parts = [slice(first, first + together) for first in range(0, batch, together)]
    grid = [[needs(some, row) for row in range(0, asked, rows)] for some in parts]
    return rule, grid, [queries, *written.values(), *learned.values()]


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


def _tiles(queries: Queries, keys: Keys, causal: bool) -> Iterator[tuple[Index, list[Index]]]:
    """Each block of queries with the blocks of memories it sees. Causal ones end at its end."""
    (batch, count, _), memories, size = queries.shape, keys.shape[1], block_size(queries)
    rows = min(count, most_rows(queries))
    together = max(1, min(batch, size // (rows * min(rows, memories))))
    columns = size // (together * rows)
    if causal:
        columns = max(rows, columns - columns % rows)
    for first in range(0, batch, together):
        some = slice(first, first + together)
        for row in range(0, count, rows):
            end = min(row + rows, count) if causal else memories
            seen: list[Index] = [
                (some, slice(at, min(at + columns, end))) for at in range(0, end, columns)
            ]
            yield (some, slice(row, row + rows)), seen


def _hide_future(block: Weights, rows: Index, columns: Index, causal: bool) -> Weights:
    if causal and columns[1].stop > rows[1].start:
        block.tril_(rows[1].start - columns[1].start)
    return block


class _TiledRecall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, store: Gate, causal: bool, names: list[str], *inputs: Tensor) -> Recalled:
        queries, keys, values = inputs[:3]
        ctx.store, ctx.causal, ctx.names = store, causal, names
        ctx.save_for_backward(*inputs)
        recalled = values.new_empty(*queries.shape[:2], values.shape[2])
        for rows, seen in _tiles(queries, keys, causal):
            asking = queries[rows]
            total = recalled.new_zeros(recalled[rows].shape)
            for columns in seen:
                weights = store.gate_in_place(torch.bmm(asking, keys[columns].mT))
                total.baddbmm_(_hide_future(weights, rows, columns, causal), values[columns])
            recalled[rows] = total
        return recalled

    @staticmethod
    def backward(ctx: Any, gradient: Recalled) -> tuple[Tensor | None, ...]:
        queries, keys, values, *learned = ctx.saved_tensors
        if torch.is_grad_enabled():
            recall = ctx.store, queries, Memories(keys, values), ctx.causal
            return None, None, None, *differentiable_gradients(*recall, gradient)
        learned = [option.detach().requires_grad_() for option in learned]
        store: Gate = ctx.store.with_options(**dict(zip(ctx.names, learned, strict=True)))
        gradients = [torch.zeros_like(x) for x in (queries, keys, values, *learned)]
        to_queries, to_keys, to_values, *to_learned = gradients
        for rows, seen in _tiles(queries, keys, ctx.causal):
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
