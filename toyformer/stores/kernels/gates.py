"""The kernel of any gate. A plain sum over memories can take a tile of them at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from toyformer.stores.base import author_of
from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.blocks import Gradients, Index, spans
from toyformer.stores.kernels.chunks import as_written, faded_by_all
from toyformer.stores.memories import Memories, safe_log
from toyformer.stores.mlp import ReluPower, SwiGLU
from toyformer.stores.softmax import Softmax
from toyformer.stores.tensors import Keys, Queries, Recalled, State, Weights, is_traced

LANES = 4
"""A lone sequence is cut into a batch of so many parts, so that threads need not share a tile."""


class Gates(blocks.ByRows):
    """Its state is the keys and the values, with strength and fade multiplied into the values."""

    def listed_inputs(self) -> list[str]:
        return []

    def write(self, state: State, memories: Memories) -> State:
        older = state[0], faded_by_all(state[1], memories.keep)
        return super().write(older, Memories(memories.keys, as_written(memories)))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        earlier = self.read(state, queries)
        if memories.keep is not None:
            earlier = earlier * safe_log(memories.keep).cumsum(-2).exp()
        return earlier + self.recall(queries, memories)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        keys, count = memories.keys, memories.length
        causal = memories.causal_queries > 0
        if causal and memories.keep is not None:
            return super().recall(queries, memories)
        store, values = self.store.with_defaults_for(memories.dim, count), as_written(memories)
        if blocks.fits_one_block(queries, keys):
            weights: Weights = store.gate(queries @ keys.mT).to(queries.dtype)
            return (weights.tril() if causal else weights) @ values
        if is_traced() or blocks.learned_options(store):
            return super().recall(queries, memories)
        tiled: blocks.Rule = functools.partial(_TiledRecall.apply, store, causal)
        if causal or len(queries) > 1 or count % LANES:
            return tiled(queries, keys, values)
        lanes = [x.reshape(LANES, count // LANES, -1) for x in (keys, values)]
        return tiled(queries.expand(LANES, -1, -1), *lanes).sum(0, keepdim=True)


def gate_in_place(store: Any, similarity: Weights) -> Weights:
    """`store.gate`, where no gradient is wanted and `similarity` may be overwritten."""
    author = author_of(store)
    if author is ReluPower:
        above = (similarity.sub_(store.threshold) if store.threshold else similarity).relu_()
        return above if store.power == 1 else above.pow_(store.power)
    if author is SwiGLU:
        return silu(similarity).mul_(similarity)
    if author is Softmax:
        return similarity.sub_(1).mul_(store.beta / math.log(2)).exp2_()  # twice as fast as `exp_`
    weights: Weights = store.gate(similarity)
    return weights.to(similarity.dtype)


def _gate_and_its_backward(
    store: Any, similarity: Weights
) -> tuple[Weights, Callable[[Weights], Weights]]:
    """The weights, and a map from their gradient to that of `similarity`."""
    if author_of(store) is ReluPower and store.power == 2 and not store.threshold:
        above, zero = similarity.relu_(), similarity.new_zeros(())
        # 2 · above · gradient, in one pass.
        return above * above, lambda x: torch.addcmul(zero, x, above, value=2, out=x)
    with torch.enable_grad():
        weights = store.gate(similarity.requires_grad_().clone()).to(similarity.dtype)
    if not weights.requires_grad:  # a step function, say
        return weights, torch.zeros_like
    return weights.detach(), lambda x: torch.autograd.grad(weights, similarity, x)[0]


def _tiles(queries: Queries, keys: Keys, causal: bool) -> Iterator[tuple[Index, list[Index]]]:
    """Each block of queries with the blocks of memories it sees. Causal ones end at its end."""
    (batch, count, _), memories, size = queries.shape, keys.shape[1], blocks.block_size(queries)
    rows = min(count, blocks.most_rows(queries))
    together = max(1, min(batch, size // (rows * min(rows, memories))))
    columns = size // (together * rows)
    if causal:
        columns = max(rows, columns - columns % rows)
    for some, asking in itertools.product(spans(batch, together), spans(count, rows)):
        end = asking.stop if causal else memories
        yield (some, asking), [(some, seen) for seen in spans(end, columns)]


def _hide_future(block: Weights, rows: Index, columns: Index, causal: bool) -> Weights:
    if causal and columns[1].stop > rows[1].start:
        block.tril_(rows[1].start - columns[1].start)
    return block


class _TiledRecall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, store: GatedStore, causal: bool, *inputs: Tensor) -> Recalled:
        queries, keys, values = inputs
        ctx.store, ctx.causal = store, causal
        ctx.save_for_backward(*inputs)
        recalled = values.new_zeros(*queries.shape[:2], values.shape[2])
        for rows, seen in _tiles(queries, keys, causal):
            asking = queries[rows]
            total = recalled[rows].contiguous()
            for columns in seen:
                weights = gate_in_place(store, torch.bmm(asking, keys[columns].mT))
                total.baddbmm_(_hide_future(weights, rows, columns, causal), values[columns])
            recalled[rows] = total
        return recalled

    @staticmethod
    def backward(ctx: Any, gradient: Recalled) -> Gradients:
        queries, keys, values = ctx.saved_tensors
        if torch.is_grad_enabled():
            memories = Memories(keys, values, {}, keys.shape[1] if ctx.causal else 0)
            return (
                None,
                None,
                *blocks.differentiable_gradients(ctx.store, queries, memories, gradient),
            )
        to_queries, to_keys, to_values = map(torch.zeros_like, (queries, keys, values))
        for rows, seen in _tiles(queries, keys, ctx.causal):
            asking, arriving = queries[rows], gradient[rows].contiguous()
            to_asking = to_queries[rows].contiguous()
            for columns in seen:
                similarity = torch.bmm(asking, keys[columns].mT)
                weights, through_gate = _gate_and_its_backward(ctx.store, similarity)
                to_weights = torch.bmm(arriving, values[columns].mT)
                to_similarity = through_gate(_hide_future(to_weights, rows, columns, ctx.causal))
                _hide_future(weights, rows, columns, ctx.causal)
                to_values[columns].add_(torch.bmm(weights.mT, arriving))
                to_keys[columns].add_(torch.bmm(to_similarity.mT, asking))
                to_asking.baddbmm_(to_similarity, keys[columns])
            to_queries[rows] = to_asking
        return None, None, to_queries, to_keys, to_values
