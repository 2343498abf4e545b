"""Recall a block of weights at a time, each small enough for the cache.

The backward pass computes each block again instead of keeping it, as FlashAttention does
(arXiv 2205.14135), so memory grows with the tokens and not with their square.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from toyformer.stores.runtime.references import WeightedSumReference
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Keys, Queries, Recalled
from toyformer.stores.runtime.tracing import is_traced

if TYPE_CHECKING:
    from toyformer.stores.base import Store


CPU_BLOCK_SIZE = 2**19
"""The most weights that a recall holds at once on a CPU."""
GPU_BLOCK_SIZE = 2**24
MAX_BLOCK_ROWS = 256
MIN_BLOCK_ROWS = 32
"""Fewer queries than this would not repay reading every key."""

Index = tuple[slice, ...]
Rule = Callable[..., Tensor]
BlockIndices = list[Index]
"""Which part of each input a block needs. The first is also its place in the result."""

Gradients = tuple[Tensor | None, ...]


class BlockwiseKernel(WeightedSumReference):
    """Any list store's rule, for a few queries at a time."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        if fits_one_block(queries, memories.keys):
            return super().recall(queries, memories)
        return checkpoint_blocks(*_by_rows(self.store, queries, memories))


def block_size(tensor: Tensor) -> int:
    """A GPU needs larger blocks than a CPU to stay busy, and a compiler unrolls every block."""
    return CPU_BLOCK_SIZE if tensor.is_cpu and not torch.compiler.is_compiling() else GPU_BLOCK_SIZE


def max_block_rows(queries: Queries) -> int:
    """How many queries a block may have."""
    return MAX_BLOCK_ROWS if queries.is_cpu else 4 * MAX_BLOCK_ROWS


def fits_one_block(queries: Queries, keys: Keys) -> bool:
    """Whether the plain definition is small enough to be the fast form too."""
    return queries.shape[0] * queries.shape[1] * keys.shape[1] <= block_size(queries)


def split_range(count: int, step: int) -> list[slice]:
    """So many things, `step` at a time."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def checkpoint_blocks(rule: Rule, blocks: list[BlockIndices], inputs: Sequence[Tensor]) -> Tensor:
    """`rule` on every block, joined, keeping only the inputs for the backward pass."""
    if torch.compiler.is_dynamo_compiling():
        return _joined(lambda *parts: checkpoint(rule, *parts, use_reentrant=False), blocks, inputs)
    if is_traced():
        return _joined(rule, blocks, inputs)
    apply: Rule = _Recomputed.apply
    return apply(rule, blocks, *inputs)


def differentiable_gradients(
    store: Store, queries: Queries, memories: Memories, grad_output: Recalled
) -> list[Tensor]:
    """A recall's backward pass by its rule, for when a second derivative is wanted."""
    return _gradients(*_by_rows(store, queries, memories), grad_output)


def learned_options(store: Store) -> dict[str, Tensor]:
    return {name: x for name, x in vars(store).items() if isinstance(x, Tensor) and x.requires_grad}


def _by_rows(
    store: Store, queries: Queries, memories: Memories
) -> tuple[Rule, list[BlockIndices], list[Tensor]]:
    written = [memories.keys, memories.values, *memories.inputs.values()]
    causal = memories.causal_queries
    learned = {} if is_traced() else learned_options(store)  # a tracer follows them by itself

    def rule(query_block: Queries, keys: Keys, values: Tensor, *rest: Tensor) -> Recalled:
        inputs = dict(zip(memories.inputs, rest, strict=False))
        options = dict(zip(learned, rest[len(inputs) :], strict=True))
        seen = Memories(keys, values, inputs, query_block.shape[1] if causal else 0)
        return WeightedSumReference(store.with_options(**options)).recall(query_block, seen)

    batch, asked, _ = queries.shape
    count, size = memories.length, block_size(queries)
    rows = min(asked, max(MIN_BLOCK_ROWS, min(size // count, max_block_rows(queries))))
    together = max(1, size // (rows * count))
    blocks = []
    for some, query_block in itertools.product(
        split_range(batch, together), split_range(asked, rows)
    ):
        seen = slice(count - asked + query_block.stop if causal else count)
        blocks.append([(some, query_block), *[(some, seen)] * len(written), *[()] * len(learned)])
    return rule, blocks, [queries, *written, *learned.values()]


def _parts(inputs: Sequence[Tensor], block: BlockIndices) -> list[Tensor]:
    return [x[index] for x, index in zip(inputs, block, strict=True)]


def _joined(rule: Rule, blocks: list[BlockIndices], inputs: Sequence[Tensor]) -> Tensor:
    """Into one tensor at once. Small results kept between large freed blocks waste the gaps."""
    for number, block in enumerate(blocks):
        part = rule(*_parts(inputs, block))
        if number == 0:
            whole = part.new_empty(*inputs[0].shape[:2], part.shape[-1])
        whole[block[0]] = part
    return whole


def _gradients(
    rule: Rule, blocks: list[BlockIndices], inputs: Sequence[Tensor], grad_output: Tensor
) -> list[Tensor]:
    """The backward pass of `_joined`. It can itself be differentiated."""
    totals, again = [torch.zeros_like(x) for x in inputs], torch.is_grad_enabled()
    wanted = [n for n, x in enumerate(inputs) if x.requires_grad]
    for block in blocks:
        with torch.enable_grad():
            parts = _parts(inputs, block)
            result = rule(*parts)
        if not result.requires_grad:  # a step function, say
            continue
        found = torch.autograd.grad(
            result,
            [parts[n] for n in wanted],
            grad_output[block[0]],
            create_graph=again,
            materialize_grads=True,
        )
        for n, part in zip(wanted, found, strict=True):
            totals[n][block[n]].add_(part)
    return totals


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: Rule, blocks: list[BlockIndices], *inputs: Tensor) -> Tensor:
        ctx.rule, ctx.blocks = rule, blocks
        ctx.save_for_backward(*inputs)
        return _joined(rule, blocks, inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        with torch.autocast(gradient.device.type, enabled=False):
            return None, None, *_gradients(ctx.rule, ctx.blocks, ctx.saved_tensors, gradient)
