"""Recall a block of weights at a time, each small enough for the cache.

The backward pass computes each block again instead of keeping it, as FlashAttention does
(arXiv 2205.14135), so memory grows with the tokens and not with their square.
"""

import itertools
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

Gradients = tuple[Tensor | None, ...]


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


def spans(count: int, step: int) -> list[slice]:
    """So many things, `step` at a time."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def recomputed(rule: Rule, blocks: list[Block], inputs: Sequence[Tensor]) -> Tensor:
    """`rule` on every block, joined, keeping only the inputs for the backward pass."""
    if torch.compiler.is_dynamo_compiling():
        return _joined(lambda *parts: checkpoint(rule, *parts, use_reentrant=False), blocks, inputs)
    if is_traced():
        return _joined(rule, blocks, inputs)
    apply: Rule = _Recomputed.apply
    return apply(rule, blocks, *inputs)


def differentiable_gradients(
    store: Store, queries: Queries, memories: Memories, arriving: Recalled
) -> list[Tensor]:
    """A recall's backward pass by its rule, for when a second derivative is wanted."""
    return _gradients(*_by_rows(store, queries, memories), arriving)


def learned_options(store: Store) -> dict[str, Tensor]:
    return {name: x for name, x in vars(store).items() if isinstance(x, Tensor) and x.requires_grad}


def _by_rows(
    store: Store, queries: Queries, memories: Memories
) -> tuple[Rule, list[Block], list[Tensor]]:
    written = [memories.keys, memories.values, *memories.inputs.values()]
    causal = memories.causal_queries
    learned = {} if is_traced() else learned_options(store)  # a tracer follows them by itself

    def rule(asking: Queries, keys: Keys, values: Tensor, *rest: Tensor) -> Recalled:
        inputs = dict(zip(memories.inputs, rest, strict=False))
        options = dict(zip(learned, rest[len(inputs) :], strict=True))
        seen = Memories(keys, values, inputs, asking.shape[1] if causal else 0)
        return ByWeights(store.with_options(**options)).recall(asking, seen)

    batch, asked, _ = queries.shape
    count, size = memories.length, block_size(queries)
    rows = min(asked, max(FEWEST_ROWS, min(size // count, most_rows(queries))))
    together = max(1, size // (rows * count))
    blocks = []
    for some, asking in itertools.product(spans(batch, together), spans(asked, rows)):
        seen = slice(count - asked + asking.stop if causal else count)
        blocks.append([(some, asking), *[(some, seen)] * len(written), *[()] * len(learned)])
    return rule, blocks, [queries, *written, *learned.values()]


def _parts(inputs: Sequence[Tensor], block: Block) -> list[Tensor]:
    return [x[index] for x, index in zip(inputs, block, strict=True)]


def _joined(rule: Rule, blocks: list[Block], inputs: Sequence[Tensor]) -> Tensor:
    """Into one tensor at once. Small results kept between large freed blocks waste the gaps."""
    for number, block in enumerate(blocks):
        part = rule(*_parts(inputs, block))
        if number == 0:
            whole = part.new_empty(*inputs[0].shape[:2], part.shape[-1])
        whole[block[0]] = part
    return whole


def _gradients(
    rule: Rule, blocks: list[Block], inputs: Sequence[Tensor], arriving: Tensor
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
            arriving[block[0]],
            create_graph=again,
            materialize_grads=True,
        )
        for n, part in zip(wanted, found, strict=True):
            totals[n][block[n]].add_(part)
    return totals


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: Rule, blocks: list[Block], *inputs: Tensor) -> Tensor:
        ctx.rule, ctx.blocks = rule, blocks
        ctx.save_for_backward(*inputs)
        return _joined(rule, blocks, inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        with torch.autocast(gradient.device.type, enabled=False):
            return None, None, *_gradients(ctx.rule, ctx.blocks, ctx.saved_tensors, gradient)
