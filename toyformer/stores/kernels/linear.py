"""The kernel of the stores that are one matrix. They differ only in what a write adds.

Every write adds outer(k, u). In `outer` u = ηv, and in `delta` u = η(v − kW).
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.chunks import (
    ChunkDecays,
    Chunks,
    chunk_decays,
    decay_rows,
    decay_state,
    from_chunks,
    scale_by,
    states_before_chunks,
    to_chunks,
    weighted_values,
)
from toyformer.stores.runtime.references import RecurrentReference
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import (
    Keys,
    Matrix,
    Queries,
    Recalled,
    State,
    TokenInputs,
    Weights,
)


class LinearKernel(RecurrentReference):
    """`outer`, `mamba2` and `gla`."""

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        """Here there is one keep, which has a column for each channel if the store's has."""
        inputs = super().with_default_inputs(keys, inputs)
        if "channel_keep" in inputs:
            inputs["keep"] = scale_by(inputs.pop("channel_keep"), inputs.get("keep"))
        return inputs

    def write(self, state: State, memories: Memories) -> State:
        matrix = decay_state(state[0], memories.keep)
        return (torch.baddbmm(matrix, self._weighted_keys(memories).mT, memories.values),)

    def read(self, state: State, queries: Queries) -> Recalled:
        return torch.bmm(queries, state[0])

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        queries, keys = to_chunks(queries), to_chunks(memories.keys)
        decays = chunk_decays(memories.keep)
        matrices, added = self._scan_chunks(state[0], keys, memories, decays)
        earlier = scale_by(queries, decays.from_start) @ matrices
        return from_chunks(
            (decays.intra_chunk_weights(queries, keys) @ added).add_(earlier), memories.length
        )

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        return queries @ self._weighted_keys(memories).mT

    def _scan_chunks(
        self, matrix: Matrix, keys: Chunks, memories: Memories, decays: ChunkDecays
    ) -> tuple[Tensor, Chunks]:
        """The matrix before each chunk, and each token's u."""
        added = to_chunks(scale_by(memories.values, memories.strength))
        return states_before_chunks(matrix, scale_by(keys, decays.to_end).mT @ added, decays), added

    def _weighted_keys(self, memories: Memories) -> Keys:
        return decay_rows(scale_by(memories.keys, memories.strength), memories.keep)


class RandomFeaturesKernel(LinearKernel):
    """`random-features`: the same, over the features of queries and keys."""

    def write(self, state: State, memories: Memories) -> State:
        added = feature_matrix(self.store.expand, state[0].shape[1], memories)
        return (decay_state(state[0], memories.keep) + added,)

    def read(self, state: State, queries: Queries) -> Recalled:
        return super().read(state, self.store.expand(queries))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        expanded = memories._replace(keys=self.store.expand(memories.keys))
        return super().scan(state, self.store.expand(queries), expanded)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        similarity: Weights = self.store.expand(queries) @ self.store.expand(memories.keys).mT
        return similarity * memories.write_weights()


def feature_matrix(expand: Callable[[Keys], Tensor], features: int, memories: Memories) -> Matrix:
    """Σ outer(expand(k), v), without holding the features of all the keys at once."""
    step = max(256, blocks.block_size(memories.keys) // features)
    parts = zip(memories.keys.split(step, 1), weighted_values(memories).split(step, 1), strict=True)
    matrix: Matrix = functools.reduce(torch.add, (expand(k).mT @ v for k, v in parts))
    return matrix
