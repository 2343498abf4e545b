"""Linear attention: all memories summed into one matrix."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from toyformer.stores import blocks, fading
from toyformer.stores.batched import Fading
from toyformer.stores.gated import GatedStore
from toyformer.stores.shapes import (
    Keys,
    Matrix,
    Memories,
    Queries,
    Recalled,
    Values,
    Weights,
    from_chunks,
    in_chunks,
    lower_triangle,
    sum_of_earlier,
)
from toyformer.stores.states import State, StateShapes


@dataclass(frozen=True)
class Outer(GatedStore):
    """A write adds the outer product of key and value, so a weight is the similarity itself:

    for k, v, η, g in zip(keys, values, strength, keep):
        W = g * W + η * outer(k, v)
    """

    family: ClassVar[str] = "linear"
    about: ClassVar[str] = (
        "A linear layer, or linear attention. It adds every memory into one matrix, so each new "
        "memory blurs all the others a little."
    )

    def gate(self, similarity: Weights) -> Weights:
        return similarity

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return dim * value_dim

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(dim, value_dim)]

    def _write(self, state: State, memories: Memories) -> State:
        added = memories.keys.mT @ fading.as_written(memories)
        return (fading.faded_by_all(state[0], memories.keep) + added,)

    def _read(self, state: State, queries: Queries) -> Recalled:
        return queries @ state[0]

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        keys, values, strength, keep, _ = memories
        if strength is not None:
            keys = strength * keys
        if not causal:
            return queries @ (fading.faded(keys, keep).mT @ values)
        # Earlier chunks are read through their matrix, and a query's own chunk by the definition.
        queries, keys, values = in_chunks(queries), in_chunks(keys), in_chunks(values)
        if keep is None:
            earlier = queries @ sum_of_earlier(keys.mT @ values)
            weights = lower_triangle(queries @ keys.mT)
        else:
            fades = fading.chunk_fades(keep)
            added = (keys * fades.to_end).mT @ values
            matrices = fading.carried(torch.zeros_like(added[:, 0]), added, fades.whole)
            earlier = (queries * fades.from_start) @ matrices
            weights = (queries @ keys.mT) * fades.between
        return from_chunks((weights @ values).add_(earlier), memories.count)


@dataclass(frozen=True)
class Mamba2(Fading, Outer):
    """`outer` with a keep. With the same keep for every token, it is RetNet's rule."""

    about: ClassVar[str] = (
        "A linear layer whose matrix fades a little at every write, as in Mamba-2. It gives up "
        "old memories to keep the recent ones clear."
    )


def matrix_of_features(
    expand: Callable[[Keys], Tensor], features: int, keys: Keys, values: Values
) -> Matrix:
    """`expand(keys).mT @ values`, without holding the features of all the keys at once."""
    step = max(256, blocks.block_size(keys) // features)
    parts = zip(keys.split(step, 1), values.split(step, 1), strict=True)
    matrix: Matrix = functools.reduce(torch.add, (expand(k).mT @ v for k, v in parts))
    return matrix
