"""The kernel of the delta rule, which solves for a whole chunk of corrections at once.

As in linear.py, every write adds outer(k, u), but here u = η(v − kW).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.chunks import (
    ChunkDecays,
    Chunks,
    chunk_decays,
    decay_rows,
    decay_state,
    scale_by,
    to_chunks,
)
from toyformer.stores.kernels.linear import LinearKernel
from toyformer.stores.runtime.references import RecurrentReference
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Matrix, PerMemoryColumn, Queries, State, Weights

SEGMENT_LENGTH = 2**14
"""The most memories that are written at once, which bounds the working memory of a long write."""


class DeltaKernel(LinearKernel):
    """The kernel of `delta` and `gated-deltanet`."""

    def write(self, state: State, memories: Memories) -> State:
        (matrix,), values, keep = state, memories.values, memories.keep
        # With one memory, or one decay for all the channels, the decay can be applied first.
        if keep is not None and 1 in keep.shape[1:]:
            matrix, values, keep = decay_state(matrix, keep), decay_rows(values, keep), None
        if memories.length == 1:
            error = torch.baddbmm(values, memories.keys, matrix, alpha=-1)
            step = scale_by(self.store.step_size() * memories.keys, memories.strength)
            matrix = torch.baddbmm(matrix, step.mT, error)
        else:
            sequences = memories.keys, values, self._rates(memories)
            for segment in blocks.split_range(memories.length, SEGMENT_LENGTH):
                keys, values, rates = (to_chunks(x[:, segment]) for x in sequences)
                decays = chunk_decays(None if keep is None else keep[:, segment])
                matrix = _correct_in_chunks(matrix, keys, values, rates, decays).final_state
        self._require_stable(matrix, memories)
        return (matrix,)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        # From the newest memory back, each takes its weight η k·q and removes that much of its key
        # from the query. That is the delta rule again, with Qᵀ as its matrix and zero values.
        keys, rates = (to_chunks(x.flip(1)) for x in (memories.keys, self._rates(memories)))
        zeros = torch.zeros_like(rates)
        _, corrections, final_state = _correct_in_chunks(
            queries.mT, keys, zeros, rates, ChunkDecays()
        )
        self._require_stable(final_state, memories)
        weights = -torch.cat(corrections, 1)[:, : memories.length].flip(1)
        return decay_rows(weights, memories.keep).mT

    def _scan_chunks(
        self, matrix: Matrix, keys: Chunks, memories: Memories, decays: ChunkDecays
    ) -> tuple[Tensor, Chunks]:
        values, rates = to_chunks(memories.values), to_chunks(self._rates(memories))
        matrices, corrections, final_state = _correct_in_chunks(matrix, keys, values, rates, decays)
        self._require_stable(final_state, memories)
        return torch.stack(matrices, 1), torch.stack(corrections, 1)

    def _rates(self, memories: Memories) -> PerMemoryColumn:
        return torch.mul(memories.strength_or_ones(), self.store.step_size())

    def _require_stable(self, matrix: Matrix, memories: Memories) -> None:
        """Raise an InputError if the state overflowed because steps with η‖k‖² > 2 overshoot."""
        if not memories.may_read_values or matrix.detach().abs().max() < 1e30:
            return
        if (self._rates(memories) * memories.keys.square().sum(-1, keepdim=True) > 2).any():
            raise InputError(
                "delta overflowed: its keys must be unit length, and rate × strength at most 2"
            )


class ChannelDecayDeltaKernel(DeltaKernel):
    """The kernel of `kda`. Its decay cannot be applied first, so its weights have no shortcut."""

    weights = RecurrentReference.weights


class _DeltaScan(NamedTuple):
    states: list[Matrix]
    corrections: list[Tensor]
    final_state: Matrix


def _correct_in_chunks(
    matrix: Matrix, keys: Chunks, values: Chunks, rates: Chunks, decays: ChunkDecays
) -> _DeltaScan:
    """Return the state before each chunk, each chunk's corrections U, and the final state.

    A correction is u = η(v − kW), and W holds the corrections before it. Within a chunk that is
    the triangular system (I + strictly_lower(ηKKᵀ)) U = η(V − KW).
    """
    # Every chunk's system is solved at once; only the matrix passes from chunk to chunk.
    overlaps, steps = (
        decays.intra_chunk_weights(rates * keys, keys),
        torch.diag_embed(rates.squeeze(-1)),
    )
    solvers = torch.linalg.solve_triangular(overlaps, steps, upper=False, unitriangular=True)
    read_keys, write_keys = (
        scale_by(keys, x).unbind(1) for x in (decays.from_start, decays.to_end)
    )
    matrices, corrections = [], []
    for n, (value, solver) in enumerate(zip(values.unbind(1), solvers.unbind(1), strict=True)):
        matrices.append(matrix)
        error = torch.baddbmm(value, read_keys[n], matrix, alpha=-1)
        corrections.append(torch.bmm(solver, error))
        matrix = torch.baddbmm(
            decays.decay_over_chunk(n, matrix), write_keys[n].mT, corrections[-1]
        )
    return _DeltaScan(matrices, corrections, matrix)
