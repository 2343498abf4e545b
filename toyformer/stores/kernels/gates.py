"""The kernel of any activation (`gate`), which sums over the memories one tile at a time."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.blocks import split_range
from toyformer.stores.kernels.chunks import decay_state, weighted_values
from toyformer.stores.runtime.log_decay import safe_log
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Keys, Queries, Recalled, State, Weights
from toyformer.stores.runtime.tracing import is_traced

if TYPE_CHECKING:
    from toyformer.stores.gated import GatedStore


PARALLEL_SPLITS = 4
"""A single sequence is split into a batch of this many parts, so that threads share no tile."""


class GateKernel(blocks.BlockwiseKernel):
    """Its state is the keys and the values, with strength and decay multiplied into the values."""

    def cached_input_names(self) -> list[str]:
        return []

    def write(self, state: State, memories: Memories) -> State:
        decayed_state = state[0], decay_state(state[1], memories.keep)
        return super().write(decayed_state, Memories(memories.keys, weighted_values(memories)))

    @staticmethod
    def gate_with_backward(
        store: Any, similarity: Weights
    ) -> tuple[Weights, Callable[[Weights], Weights]]:
        """Return the weights, and a function from their gradient to that of `similarity`."""
        with torch.enable_grad():
            weights = store.gate(similarity.requires_grad_().clone()).to(similarity.dtype)
        if not weights.requires_grad:  # The gate may be a step function.
            return weights, torch.zeros_like
        return weights.detach(), lambda x: torch.autograd.grad(weights, similarity, x)[0]

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        earlier = self.read(state, queries)
        if memories.keep is not None:
            earlier = earlier * safe_log(memories.keep).cumsum(-2).exp()
        return earlier + self.recall(queries, memories)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        keys, (count, dim) = memories.keys, memories.keys.shape[-2:]
        causal = memories.causal_queries > 0
        if causal and memories.keep is not None:
            return super().recall(queries, memories)
        store = self.store.with_defaults_for(dim, count)
        values = weighted_values(memories) if memories.inputs else memories.values
        if blocks.fits_one_block(queries, keys):
            weights: Weights = store.gate(queries @ keys.mT).to(queries.dtype)
            return (weights.tril() if causal else weights) @ values
        if is_traced() or blocks.learned_options(store):
            return super().recall(queries, memories)
        tiled: Callable[..., Tensor] = functools.partial(
            _TiledRecall.apply, type(self), store, causal
        )
        if causal or len(queries) > 1 or count % PARALLEL_SPLITS:
            return tiled(queries, keys, values)
        splits = [x.reshape(PARALLEL_SPLITS, count // PARALLEL_SPLITS, -1) for x in (keys, values)]
        return tiled(queries.expand(PARALLEL_SPLITS, -1, -1), *splits).sum(0, keepdim=True)


def _tiles(
    queries: Queries, keys: Keys, causal: bool
) -> Iterator[tuple[tuple[slice, slice], list[tuple[slice, slice]]]]:
    """Yield each block of queries with the blocks of memories that it can see."""
    (batch, count, _), memories, size = queries.shape, keys.shape[1], blocks.block_size(queries)
    rows = min(count, blocks.max_block_rows(queries))
    sequences_per_block = max(1, min(batch, size // (rows * min(rows, memories))))
    columns = size // (sequences_per_block * rows)
    if causal:
        columns = max(rows, columns - columns % rows)
    for batch_slice, query_slice in itertools.product(
        split_range(batch, sequences_per_block), split_range(count, rows)
    ):
        end = query_slice.stop if causal else memories
        yield (
            (batch_slice, query_slice),
            [(batch_slice, key_slice) for key_slice in split_range(end, columns)],
        )


def _mask_future_(
    block: Weights, rows: tuple[slice, slice], columns: tuple[slice, slice], causal: bool
) -> Weights:
    if causal and columns[1].stop > rows[1].start:
        block.tril_(rows[1].start - columns[1].start)
    return block


class _TiledRecall(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: type[GateKernel], store: GatedStore, causal: bool, *inputs: Tensor
    ) -> Recalled:
        queries, keys, values = inputs
        ctx.kernel, ctx.store, ctx.causal = kernel, store, causal
        ctx.save_for_backward(*inputs)
        recalled = values.new_zeros(*queries.shape[:2], values.shape[2])
        for rows, key_tiles in _tiles(queries, keys, causal):
            query_block = queries[rows]
            total = recalled[rows].contiguous()
            for columns in key_tiles:
                weights = kernel.gate_in_place(store, torch.bmm(query_block, keys[columns].mT))
                total.baddbmm_(_mask_future_(weights, rows, columns, causal), values[columns])
            recalled[rows] = total
        return recalled

    @staticmethod
    def backward(ctx: Any, grad_output: Recalled) -> tuple[Tensor | None, ...]:
        queries, keys, values = ctx.saved_tensors
        if torch.is_grad_enabled():
            memories = Memories(keys, values, {}, keys.shape[1] if ctx.causal else 0)
            grads = blocks.differentiable_gradients(ctx.store, queries, memories, grad_output)
            return None, None, None, *grads
        grad_queries, grad_keys, grad_values = map(torch.zeros_like, (queries, keys, values))
        for rows, key_tiles in _tiles(queries, keys, ctx.causal):
            query_block, grad_block = queries[rows], grad_output[rows].contiguous()
            grad_query_block = grad_queries[rows].contiguous()
            for columns in key_tiles:
                similarity = torch.bmm(query_block, keys[columns].mT)
                weights, gate_backward = ctx.kernel.gate_with_backward(ctx.store, similarity)
                grad_weights = torch.bmm(grad_block, values[columns].mT)
                grad_similarity = gate_backward(
                    _mask_future_(grad_weights, rows, columns, ctx.causal)
                )
                _mask_future_(weights, rows, columns, ctx.causal)
                grad_values[columns].add_(torch.bmm(weights.mT, grad_block))
                grad_keys[columns].add_(torch.bmm(grad_similarity.mT, query_block))
                grad_query_block.baddbmm_(grad_similarity, keys[columns])
            grad_queries[rows] = grad_query_block
        return None, None, None, grad_queries, grad_keys, grad_values
