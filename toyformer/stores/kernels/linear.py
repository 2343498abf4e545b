"""The kernel of linear attention, whose state is one matrix to which a write adds outer(k, u).

Here u = ηv. The kernel in delta.py builds on this one, and differs only in u.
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
    """The kernel of `outer`, `mamba2` and `gla`."""

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        """Merge `channel_keep` into `keep`, which then has a column for each channel."""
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
        matrices, updates = self._scan_chunks(state[0], keys, memories, decays)
        earlier = scale_by(queries, decays.from_start) @ matrices
        return from_chunks(
            (decays.intra_chunk_weights(queries, keys) @ updates).add_(earlier), memories.length
        )

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        return queries @ self._weighted_keys(memories).mT

    def _scan_chunks(
        self, matrix: Matrix, keys: Chunks, memories: Memories, decays: ChunkDecays
    ) -> tuple[Tensor, Chunks]:
        """Return the state before each chunk, and each token's u."""
        updates = to_chunks(scale_by(memories.values, memories.strength))
        return states_before_chunks(
            matrix, scale_by(keys, decays.to_end).mT @ updates, decays
        ), updates

    def _weighted_keys(self, memories: Memories) -> Keys:
        return decay_rows(scale_by(memories.keys, memories.strength), memories.keep)


class RandomFeaturesKernel(LinearKernel):
    """The kernel of `random-features`: linear attention over the features of queries and keys."""

    def write(self, state: State, memories: Memories) -> State:
        updates = feature_matrix(self.store.feature_map, state[0].shape[1], memories)
        return (decay_state(state[0], memories.keep) + updates,)

    def read(self, state: State, queries: Queries) -> Recalled:
        return super().read(state, self.store.feature_map(queries))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        expanded = memories._replace(keys=self.store.feature_map(memories.keys))
        return super().scan(state, self.store.feature_map(queries), expanded)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        similarity: Weights = (
            self.store.feature_map(queries) @ self.store.feature_map(memories.keys).mT
        )
        return similarity * memories.write_weights()


def feature_matrix(
    feature_map: Callable[[Keys], Tensor], features: int, memories: Memories
) -> Matrix:
    """Return Σ outer(feature_map(k), v), without holding the features of all the keys at once."""
    step = max(256, blocks.block_size(memories.keys) // features)
    parts = zip(memories.keys.split(step, 1), weighted_values(memories).split(step, 1), strict=True)
    matrix: Matrix = functools.reduce(torch.add, (feature_map(k).mT @ v for k, v in parts))
    return matrix
