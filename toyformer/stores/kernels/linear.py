"""The kernel of the stores that are one matrix. They differ only in what a write adds.

Every write adds outer(k, u). In `outer` u = ηv, and in `delta` u = η(v − kW).
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.chunks import (
    Chunks,
    Fades,
    as_written,
    carried,
    chunk_fades,
    faded,
    faded_by_all,
    from_chunks,
    in_chunks,
    scaled,
)
from toyformer.stores.loop import ByLoop
from toyformer.stores.memories import Memories
from toyformer.stores.tensors import Column, Inputs, Keys, Matrix, Queries, Recalled, State, Weights

SEGMENT = 2**14
"""Memories written in one go, which bounds the working memory of a long write."""


class Adding(ByLoop):
    """`outer`, `mamba2` and `gla`."""

    def with_usual_inputs(self, keys: Keys, inputs: Inputs) -> Inputs:
        """Here there is one keep, which has a column for each channel if the store's has."""
        inputs = super().with_usual_inputs(keys, inputs)
        if "channel_keep" in inputs:
            inputs["keep"] = scaled(inputs.pop("channel_keep"), inputs.get("keep"))
        return inputs

    def write(self, state: State, memories: Memories) -> State:
        matrix = faded_by_all(state[0], memories.keep)
        return (torch.baddbmm(matrix, self._keys_as_written(memories).mT, memories.values),)

    def read(self, state: State, queries: Queries) -> Recalled:
        return torch.bmm(queries, state[0])

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        queries, keys = in_chunks(queries), in_chunks(memories.keys)
        fades = chunk_fades(memories.keep)
        matrices, added = self._through_chunks(state[0], keys, memories, fades)
        earlier = scaled(queries, fades.from_start) @ matrices
        return from_chunks((fades.table(queries, keys) @ added).add_(earlier), memories.length)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        return queries @ self._keys_as_written(memories).mT

    def _through_chunks(
        self, matrix: Matrix, keys: Chunks, memories: Memories, fades: Fades
    ) -> tuple[Tensor, Chunks]:
        """The matrix before each chunk, and each token's u."""
        added = in_chunks(scaled(memories.values, memories.strength))
        return carried(matrix, scaled(keys, fades.to_end).mT @ added, fades), added

    def _keys_as_written(self, memories: Memories) -> Keys:
        return faded(scaled(memories.keys, memories.strength), memories.keep)


class Features(Adding):
    """`random-features`: the same, over the features of queries and keys."""

    def write(self, state: State, memories: Memories) -> State:
        added = matrix_of_features(self.store.expand, state[0].shape[1], memories)
        return (faded_by_all(state[0], memories.keep) + added,)

    def read(self, state: State, queries: Queries) -> Recalled:
        return super().read(state, self.store.expand(queries))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        expanded = memories._replace(keys=self.store.expand(memories.keys))
        return super().scan(state, self.store.expand(queries), expanded)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        similarity: Weights = self.store.expand(queries) @ self.store.expand(memories.keys).mT
        return similarity * memories.presence()


def matrix_of_features(
    expand: Callable[[Keys], Tensor], features: int, memories: Memories
) -> Matrix:
    """Σ outer(expand(k), v), without holding the features of all the keys at once."""
    step = max(256, blocks.block_size(memories.keys) // features)
    parts = zip(memories.keys.split(step, 1), as_written(memories).split(step, 1), strict=True)
    matrix: Matrix = functools.reduce(torch.add, (expand(k).mT @ v for k, v in parts))
    return matrix


class Correcting(Adding):
    """`delta` and `gated-deltanet`."""

    def write(self, state: State, memories: Memories) -> State:
        (matrix,), values, keep = state, memories.values, memories.keep
        # With one memory, or one keep for all the channels, all the fading can be done first.
        if keep is not None and 1 in keep.shape[1:]:
            matrix, values, keep = faded_by_all(matrix, keep), faded(values, keep), None
        if memories.length == 1:
            error = torch.baddbmm(values, memories.keys, matrix, alpha=-1)
            step = scaled(self.store.step_size() * memories.keys, memories.strength)
            matrix = torch.baddbmm(matrix, step.mT, error)
        else:
            whole = memories.keys, values, self._rates(memories)
            for segment in blocks.spans(memories.length, SEGMENT):
                keys, values, rates = (in_chunks(x[:, segment]) for x in whole)
                fades = chunk_fades(None if keep is None else keep[:, segment])
                matrix = _correct_in_chunks(matrix, keys, values, rates, fades)[2]
        self._require_stable(matrix, memories)
        return (matrix,)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        # From the newest memory back, each takes its weight η k·q and removes that much of its key
        # from the query. That is the delta rule again, with Qᵀ as its matrix and zero values.
        keys, rates = (in_chunks(x.flip(1)) for x in (memories.keys, self._rates(memories)))
        zeros = torch.zeros_like(rates)
        _, corrections, last = _correct_in_chunks(queries.mT, keys, zeros, rates, Fades())
        self._require_stable(last, memories)
        weights = -torch.cat(corrections, 1)[:, : memories.length].flip(1)
        return faded(weights, memories.keep).mT

    def _through_chunks(
        self, matrix: Matrix, keys: Chunks, memories: Memories, fades: Fades
    ) -> tuple[Tensor, Chunks]:
        values, rates = in_chunks(memories.values), in_chunks(self._rates(memories))
        matrices, corrections, last = _correct_in_chunks(matrix, keys, values, rates, fades)
        self._require_stable(last, memories)
        return torch.stack(matrices, 1), torch.stack(corrections, 1)

    def _rates(self, memories: Memories) -> Column:
        return torch.mul(memories.strengths(), self.store.step_size())

    def _require_stable(self, matrix: Matrix, memories: Memories) -> None:
        """A step with η‖k‖² > 2 overshoots by more than it corrects, and such errors multiply."""
        if not memories.checked or matrix.detach().abs().max() < 1e30:
            return
        if (self._rates(memories) * memories.keys.square().sum(-1, keepdim=True) > 2).any():
            raise InputError(
                "delta overflowed: its keys must be unit length, and rate × strength at most 2"
            )


class CorrectingByChannel(Correcting):
    """`kda`. Its fading cannot be put first, so its weights have no short cut."""

    weights = ByLoop.weights


def _correct_in_chunks(
    matrix: Matrix, keys: Chunks, values: Chunks, rates: Chunks, fades: Fades
) -> tuple[list[Matrix], list[Tensor], Matrix]:
    """The matrix before each chunk, the corrections U that each chunk adds, and the last matrix.

    A correction is u = η(v − kW), and W holds the corrections before it. Within a chunk that is
    the triangular system (I + strictly_lower(ηKKᵀ)) U = η(V − KW).
    """
    # Every chunk's system is solved at once; only the matrix passes from chunk to chunk.
    overlaps, steps = fades.table(rates * keys, keys), torch.diag_embed(rates.squeeze(-1))
    solvers = torch.linalg.solve_triangular(overlaps, steps, upper=False, unitriangular=True)
    reading, writing = (scaled(keys, x).unbind(1) for x in (fades.from_start, fades.to_end))
    matrices, corrections = [], []
    for n, (value, solver) in enumerate(zip(values.unbind(1), solvers.unbind(1), strict=True)):
        matrices.append(matrix)
        error = torch.baddbmm(value, reading[n], matrix, alpha=-1)
        corrections.append(torch.bmm(solver, error))
        matrix = torch.baddbmm(fades.across(n, matrix), writing[n].mT, corrections[-1])
    return matrices, corrections, matrix
