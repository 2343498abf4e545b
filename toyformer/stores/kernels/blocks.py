"""Computing a recall one block of weights at a time, each small enough for the processor's cache.

The backward pass recomputes each block instead of keeping it, as FlashAttention does (arXiv
2205.14135), so memory grows with the number of tokens and not with its square.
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
"""A block with fewer queries than this would not repay the cost of reading every key."""

BlockIndices = list[tuple[slice, ...]]
"""The slice of each input that a block needs. The first is also the block's place in the output."""


class BlockwiseKernel(WeightedSumReference):
    """Runs any list store's `weigh` on one block of queries at a time."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        if fits_one_block(queries, memories.keys):
            return super().recall(queries, memories)
        return checkpoint_blocks(*_plan_query_blocks(self.store, queries, memories))


def block_size(tensor: Tensor) -> int:
    """Return the most weights in a block. A GPU needs more, and a compiler unrolls blocks."""
    return CPU_BLOCK_SIZE if tensor.is_cpu and not torch.compiler.is_compiling() else GPU_BLOCK_SIZE


def max_block_rows(queries: Queries) -> int:
    """Return the most queries that a block may have."""
    return MAX_BLOCK_ROWS if queries.is_cpu else 4 * MAX_BLOCK_ROWS


def fits_one_block(queries: Queries, keys: Keys) -> bool:
    """Return whether all the weights fit in one block, so that splitting would gain nothing."""
    return queries.shape[0] * queries.shape[1] * keys.shape[1] <= block_size(queries)


def split_range(count: int, step: int) -> list[slice]:
    """Return slices that cover `range(count)` in steps of `step`."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def checkpoint_blocks(
    compute: Callable[..., Tensor], blocks: list[BlockIndices], inputs: Sequence[Tensor]
) -> Tensor:
    """Run `compute` on every block and join the results, saving only the inputs for backward."""
    if torch.compiler.is_dynamo_compiling():
        return _forward_blocks(
            lambda *parts: checkpoint(compute, *parts, use_reentrant=False), blocks, inputs
        )
    if is_traced():
        return _forward_blocks(compute, blocks, inputs)
    apply: Callable[..., Tensor] = _CheckpointedBlocks.apply
    return apply(compute, blocks, *inputs)


def differentiable_gradients(
    store: Store, queries: Queries, memories: Memories, grad_output: Recalled
) -> list[Tensor]:
    """Return a recall's gradients by way of its rule, so that they can be differentiated again."""
    return _backward_blocks(*_plan_query_blocks(store, queries, memories), grad_output)


def learned_options(store: Store) -> dict[str, Tensor]:
    """Return the store's options that are tensors and need a gradient."""
    return {name: x for name, x in vars(store).items() if isinstance(x, Tensor) and x.requires_grad}


def _plan_query_blocks(
    store: Store, queries: Queries, memories: Memories
) -> tuple[Callable[..., Tensor], list[BlockIndices], list[Tensor]]:
    """Split a recall into blocks of queries, each with the memories that it can see."""
    memory_tensors = [memories.keys, memories.values, *memories.inputs.values()]
    causal = memories.causal_queries
    learned = {} if is_traced() else learned_options(store)  # A tracer tracks them itself.

    def compute(query_block: Queries, keys: Keys, values: Tensor, *rest: Tensor) -> Recalled:
        inputs = dict(zip(memories.inputs, rest, strict=False))
        options = dict(zip(learned, rest[len(inputs) :], strict=True))
        block = Memories(keys, values, inputs, query_block.shape[1] if causal else 0)
        return WeightedSumReference(store.with_options(**options)).recall(query_block, block)

    batch, num_queries, _ = queries.shape
    count, size = memories.length, block_size(queries)
    rows = min(num_queries, max(MIN_BLOCK_ROWS, min(size // count, max_block_rows(queries))))
    sequences_per_block = max(1, size // (rows * count))
    blocks = []
    for batch_slice, query_slice in itertools.product(
        split_range(batch, sequences_per_block), split_range(num_queries, rows)
    ):
        visible = slice(count - num_queries + query_slice.stop if causal else count)
        memory_indices = [(batch_slice, visible)] * len(memory_tensors)
        blocks.append([(batch_slice, query_slice), *memory_indices, *[()] * len(learned)])
    return compute, blocks, [queries, *memory_tensors, *learned.values()]


def _slice_inputs(inputs: Sequence[Tensor], block: BlockIndices) -> list[Tensor]:
    return [x[index] for x, index in zip(inputs, block, strict=True)]


def _forward_blocks(
    compute: Callable[..., Tensor], blocks: list[BlockIndices], inputs: Sequence[Tensor]
) -> Tensor:
    """Write every block into one output, since small results kept apart would fragment the heap."""
    for index, block in enumerate(blocks):
        part = compute(*_slice_inputs(inputs, block))
        if index == 0:
            output = part.new_empty(*inputs[0].shape[:2], part.shape[-1])
        output[block[0]] = part
    return output


def _backward_blocks(
    compute: Callable[..., Tensor],
    blocks: list[BlockIndices],
    inputs: Sequence[Tensor],
    grad_output: Tensor,
) -> list[Tensor]:
    """Return the gradients of `_forward_blocks`. They can themselves be differentiated."""
    totals, create_graph = [torch.zeros_like(x) for x in inputs], torch.is_grad_enabled()
    needs_grad = [n for n, x in enumerate(inputs) if x.requires_grad]
    for block in blocks:
        with torch.enable_grad():
            parts = _slice_inputs(inputs, block)
            result = compute(*parts)
        if not result.requires_grad:  # The gate may be a step function.
            continue
        grads = torch.autograd.grad(
            result,
            [parts[n] for n in needs_grad],
            grad_output[block[0]],
            create_graph=create_graph,
            materialize_grads=True,
        )
        for n, part in zip(needs_grad, grads, strict=True):
            totals[n][block[n]].add_(part)
    return totals


class _CheckpointedBlocks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Callable[..., Tensor], blocks: list[BlockIndices], *inputs: Tensor
    ) -> Tensor:
        ctx.compute, ctx.blocks = compute, blocks
        ctx.save_for_backward(*inputs)
        return _forward_blocks(compute, blocks, inputs)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        with torch.autocast(grad_output.device.type, enabled=False):
            grads = _backward_blocks(ctx.compute, ctx.blocks, ctx.saved_tensors, grad_output)
        return None, None, *grads
