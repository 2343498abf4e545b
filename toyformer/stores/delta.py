"""DeltaNet: a write corrects what the matrix already recalls for that key."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores import fading
from toyformer.stores.batched import BatchedStore, Fading
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.predictions import Setting, geometric_sum, pooled_isr
from toyformer.stores.shapes import (
    Column,
    Matrix,
    Memories,
    Queries,
    Recalled,
    Values,
    Weights,
    from_chunks,
    in_chunks,
    lower_triangle,
)
from toyformer.stores.states import State, StateShapes

SEGMENT = 2**14
"""Memories written in one go, which bounds the working memory of a long write."""


@dataclass(frozen=True)
class Delta(BatchedStore):
    """Each write is one gradient step on ½‖kW − v‖², with η = strength × rate (1 unless given):

        for k, v, η, g in zip(keys, values, rates, keep):
            W = g * W
            W = W + η * outer(k, v - k @ W)

    New memories are recalled well, and old ones are worn down by the later writes.
    """

    rate: Annotated[Option | None, Bounds(low=0, high=2, without=0)] = None
    family: ClassVar[str] = "linear"
    about: ClassVar[str] = (
        "One matrix, in which a write first erases what its key already recalls, as in "
        "DeltaNet. The newest memory is exact, and old ones wear away."
    )
    forgets: ClassVar[bool] = True
    needs_unit_keys: ClassVar[bool] = True

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"rate": Learnable(0.5, fraction=True)}

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return dim * value_dim

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(dim, value_dim)]

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        empty = (queries.new_zeros(len(queries), queries.shape[-1], memories.values.shape[-1]),)
        if causal:
            return self._continue(empty, queries, memories)
        return self._read(self._write(empty, memories), queries)

    def _read(self, state: State, queries: Queries) -> Recalled:
        return queries @ state[0]

    def _write(self, state: State, memories: Memories) -> State:
        # The rule is linear in W and v together, so all the fading can be done beforehand.
        matrix, rates = fading.faded_by_all(state[0], memories.keep), self._rates(memories)
        whole = memories.keys, fading.faded(memories.values, memories.keep), rates
        for start in range(0, memories.count, SEGMENT):
            keys, values, steps = (in_chunks(x[:, start : start + SEGMENT]) for x in whole)
            matrix = _write_chunks(matrix, keys, values, steps, None)[2]
        _require_stable(matrix, memories, rates)
        return (matrix,)

    def _continue(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        rates = self._rates(memories)
        queries, keys, values = (in_chunks(x) for x in (queries, memories.keys, memories.values))
        fades = None if memories.keep is None else fading.chunk_fades(memories.keep)
        starts, corrections, last = _write_chunks(state[0], keys, values, in_chunks(rates), fades)
        _require_stable(last, memories, rates)
        # With the corrections as its values, the rest is an outer-product store.
        if fades is None:
            weights = lower_triangle(queries @ keys.mT)
        else:
            weights, queries = (queries @ keys.mT) * fades.between, queries * fades.from_start
        recalled = (weights @ torch.stack(corrections, 1)).add_(queries @ torch.stack(starts, 1))
        return from_chunks(recalled, memories.count)

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        if causal:
            return super()._weights(queries, memories, causal)
        # From the newest memory back, each takes its weight η k·q and removes that much of its key
        # from the query. That is the delta rule again, with Qᵀ as its matrix and zero values.
        keys, rates = (in_chunks(x.flip(1)) for x in (memories.keys, self._rates(memories)))
        _, corrections, last = _write_chunks(queries.mT, keys, torch.zeros_like(rates), rates, None)
        _require_stable(last, memories, self._rates(memories))
        weights = -torch.cat(corrections, 1)[:, : memories.count].flip(1)
        return fading.faded(weights, memories.keep).mT

    def _rates(self, memories: Memories) -> Column:
        rate, strength = 1.0 if self.rate is None else self.rate, memories.strength
        return rate * (torch.ones_like(memories.keys[..., :1]) if strength is None else strength)

    def _predicted_isr(self, setting: Setting) -> float:
        """Follow the query back through the newer writes, as `_weights` does.

        Each multiplies its squared length by `length` on average, and the part of that which is
        still aimed at its own key by `aim`. A weight is odd in its key, so no mean adds up.
        """
        dim, count = setting.dim, setting.memories
        if setting.sample is not None or dim == 1:
            return math.nan
        rate, keep = 1.0 if self.rate is None else float(self.rate), self._own_keep(dim)
        fade, erased = 1.0 if keep is None else keep**2, rate * (2 - rate)
        length = fade * (1 - erased / dim)
        aim = fade * (1 - 2 * rate / dim + 2 * rate**2 / (dim * (dim + 2)))
        ages, counts = setting.asked_ages()
        signal = length**ages / dim + (setting.similarity**2 - 1 / dim) * aim**ages
        newer = geometric_sum(length, ages)
        older = fade * (length**ages - erased * signal) * geometric_sum(length, count - 1 - ages)
        return pooled_isr((newer + older) / dim, signal, counts)


@dataclass(frozen=True)
class GatedDeltaNet(Fading, Delta):
    """`delta` with a keep."""

    about: ClassVar[str] = (
        "One matrix that fades at every write, and in which a write replaces what its key "
        "recalled before, as in Gated DeltaNet."
    )


def _write_chunks(
    matrix: Matrix, keys: Tensor, values: Tensor, rates: Tensor, fades: fading.ChunkFades | None
) -> tuple[list[Matrix], list[Values], Matrix]:
    """The matrix before each chunk, the corrections U that each chunk adds, and the last matrix.

    A correction is u = η(v − kW), and W holds the corrections before it. Within a chunk that is
    the triangular system (I + strictly_lower(ηKKᵀ)) U = η(V − KW).
    """
    overlaps = (rates * keys) @ keys.mT
    reading = writing = keys.unbind(1)
    if fades is not None:
        overlaps, kept = overlaps * fades.between, fades.whole.unbind(1)
        reading, writing = (keys * fades.from_start).unbind(1), (keys * fades.to_end).unbind(1)
    # Every chunk's system is solved at once; only the matrix passes from chunk to chunk.
    solvers = torch.linalg.solve_triangular(
        overlaps, torch.diag_embed(rates.squeeze(-1)), upper=False, unitriangular=True
    )
    starts, corrections = [], []
    for n, (value, solver) in enumerate(zip(values.unbind(1), solvers.unbind(1), strict=True)):
        starts.append(matrix)
        corrections.append(torch.bmm(solver, torch.baddbmm(value, reading[n], matrix, alpha=-1)))
        matrix = matrix if fades is None else kept[n] * matrix
        matrix = torch.baddbmm(matrix, writing[n].mT, corrections[-1])
    return starts, corrections, matrix


def _require_stable(matrix: Matrix, memories: Memories, rates: Column) -> None:
    """A step with η‖k‖² > 2 overshoots by more than it corrects, and such errors multiply."""
    if not memories.checked or matrix.detach().abs().max() < 1e30:
        return
    if (rates * memories.keys.square().sum(-1, keepdim=True) > 2).any():
        raise InputError(
            "delta overflowed: its keys must be unit length, and rate × strength at most 2"
        )
