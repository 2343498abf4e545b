"""A recall among more memories than fit in RAM, which arrive one chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from toyformer.stores.runtime import checks
from toyformer.stores.runtime.dispatch import gate_in_place, kernel_class
from toyformer.stores.runtime.introspection import sums_over_memories
from toyformer.stores.runtime.memory import Memory
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Queries, Recalled
from toyformer.support.limits import require_memory

if TYPE_CHECKING:
    from toyformer.stores.base import Store


def streamed_recall(
    store: Store, queries: Queries, memories: int, chunks: Iterable[Memories]
) -> Recalled:
    """Write every chunk and then read. `memories` is how many the chunks hold in all."""
    if sums_over_memories(store) and not store.token_inputs:
        gate = store.with_defaults_for(queries.shape[-1], memories)
        return _stream_by_summing(gate, queries, chunks)
    memory = Memory(store)
    for chunk in chunks:
        state = store.state_size(memories, chunk.dim, chunk.values.shape[-1])
        sequences = chunk.keys[..., 0, 0].numel()
        require_memory(4 * sequences * state, "this store's state", "use fewer --memories")
        memory.write(chunk.keys, chunk.values, **checks.inputs_as_keywords(store, chunk.inputs))
    return memory.read(queries)


def _stream_by_summing(store: Store, queries: Queries, chunks: Iterable[Memories]) -> Recalled:
    """Add up each chunk's part of a gate's recall, so that no chunk has to be kept."""
    is_softmax = kernel_class(store).normalises
    total = normaliser = torch.zeros(())
    rescale, nearest = torch.ones(()), torch.tensor(-1.0)
    for chunk in chunks:
        similarity = queries @ chunk.keys.mT
        if is_softmax:
            # Weights are relative to the nearest key so far, or a sharp softmax would underflow.
            nearer = similarity.amax(-1, keepdim=True).maximum(nearest)
            rescale, nearest = gate_in_place(store, 1 + nearest - nearer), nearer
            similarity += 1 - nearest
        weights = gate_in_place(store, similarity)
        if chunk.strength is not None:
            weights *= chunk.strength.mT
        if is_softmax:
            torch.threshold_(weights, 1e-18, 0)  # Subnormal numbers slow a processor down.
            normaliser = rescale * normaliser + weights.sum(-1, keepdim=True)
        total = rescale * total + weights @ chunk.values
    return total / normaliser if is_softmax else total
