"""A recall among more memories than fit in RAM, which arrive one chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import torch
from jaxtyping import Bool
from torch import Tensor

from toyformer.stores.runtime import checks
from toyformer.stores.runtime.dispatch import gate_in_place, kernel_class
from toyformer.stores.runtime.introspection import sums_over_memories
from toyformer.stores.runtime.memory import Memory
from toyformer.stores.runtime.tensors import Keys, Queries, Recalled, TokenInputs, Values
from toyformer.support.limits import require_memory

if TYPE_CHECKING:
    from toyformer.stores.base import Store


PROBES = 64


class StreamedRecall(NamedTuple):
    """A recall, with each query's squared weight on its target and the sum of the others'."""

    recalled: Recalled
    signal: Tensor
    noise: Tensor


class MemoryChunk(NamedTuple):
    """A run of memories. `is_target` marks the one that each query asks for, if it is here."""

    keys: Keys
    values: Values
    inputs: TokenInputs
    is_target: Bool[Tensor, "queries memories"]


def streamed_recall(
    store: Store, queries: Queries, memories: int, chunks: Iterable[MemoryChunk]
) -> StreamedRecall:
    """Write every chunk and then read. `memories` is how many the chunks hold in all."""
    if sums_over_memories(store) and not store.token_inputs:
        return _stream_by_summing(
            store.with_defaults_for(queries.shape[-1], memories), queries, chunks
        )
    return _stream_with_probes(store, queries, memories, chunks)


def _stream_by_summing(
    store: Store, queries: Queries, chunks: Iterable[MemoryChunk]
) -> StreamedRecall:
    """Add up each chunk's part of a gate's recall, so that no chunk has to be kept."""
    is_softmax = kernel_class(store).normalises
    total = signal = noise = normaliser = torch.zeros(())
    rescale, nearest = torch.ones(()), torch.tensor(-1.0)
    for keys, values, inputs, is_target in chunks:
        similarity = queries @ keys.mT
        if is_softmax:
            # Weights are relative to the nearest key so far, or a sharp softmax would underflow.
            nearer = similarity.amax(-1, keepdim=True).maximum(nearest)
            rescale, nearest = gate_in_place(store, 1 + nearest - nearer), nearer
            similarity += 1 - nearest
        weights = gate_in_place(store, similarity)
        if "strength" in inputs:
            weights *= inputs["strength"].mT
        if is_softmax:
            torch.threshold_(weights, 1e-18, 0)  # Subnormal numbers slow a processor down.
            normaliser = rescale * normaliser + weights.sum(-1, keepdim=True)
        total = rescale * total + weights @ values

        query_rows, target_columns = is_target.nonzero().T
        on_target = torch.zeros_like(weights[..., :1])
        on_target[..., query_rows, 0] = weights[..., query_rows, target_columns]
        weights[..., query_rows, target_columns] = 0
        signal = rescale**2 * signal + on_target**2
        noise = rescale**2 * noise + weights.square_().sum(-1, keepdim=True)
    if is_softmax:
        return StreamedRecall(total / normaliser, signal / normaliser**2, noise / normaliser**2)
    return StreamedRecall(total, signal, noise)


def _stream_with_probes(
    store: Store, queries: Queries, memories: int, chunks: Iterable[MemoryChunk]
) -> StreamedRecall:
    """A state does not show its weights, so each value carries probes that reveal them.

    For each of the first queries, one column is 1 at its target alone, and recalls the weight
    there. Another is 0 there and ±1 elsewhere; its recall's mean square is the other weights'.
    """
    memory, rng = Memory(store), torch.Generator().manual_seed(0)
    count = min(PROBES, queries.shape[-2])
    for keys, values, inputs, is_target in chunks:
        marks = is_target[:count].T.to(values)
        signs = 2 * torch.randint(2, marks.shape, generator=rng).to(marks) - 1
        probes = torch.cat([marks, signs * (1 - marks)], -1).expand(*values.shape[:-1], -1)
        values = torch.cat([values, probes], -1)
        state = keys[..., 0, 0].numel() * store.state_size(
            memories, keys.shape[-1], values.shape[-1]
        )
        require_memory(4 * state, "this store's state", "use fewer --memories")
        memory.write(keys, values, **checks.inputs_as_keywords(store, inputs))
    recalled, *probed = memory.read(queries).tensor_split([-2 * count, -count], -1)
    signal, noise = (x.diagonal(0, -2, -1)[..., None] ** 2 for x in probed)
    return StreamedRecall(recalled, signal, noise)
