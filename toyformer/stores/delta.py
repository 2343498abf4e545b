"""DeltaNet: a write corrects what the matrix already recalls for that key."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.shapes import (
    Keys,
    Matrix,
    Queries,
    Recalled,
    Values,
    from_chunks,
    in_chunks,
    one_batch,
)

SEGMENT = 2**14
"""Memories written in one go, which bounds the working memory of a long write."""


@dataclass(frozen=True)
class Delta(Store):
    """Each write is one gradient step on ½‖kW − v‖², with rate η = 1 unless it is given:

        for k, v in zip(keys, values):
            W += η * outer(k, v - k @ W)

    New memories are recalled well and old ones fade, so no formula predicts its ISR.
    """

    rate: Annotated[Option | None, Bounds(low=0, high=2, without=0)] = None
    family: ClassVar[str] = "linear"
    needs_unit_keys: ClassVar[bool] = True

    def write(self, matrix: Matrix, keys: Keys, values: Values) -> Matrix:
        """The matrix after these memories too, written in order."""
        batch = torch.broadcast_shapes(matrix.shape[:-2], keys.shape[:-2], values.shape[:-2])
        matrix, keys, values = (one_batch(x, batch) for x in (matrix, keys, values))
        written = self._write(matrix, keys, values, self._rates(keys, None))
        return written.reshape(*batch, *matrix.shape[-2:])

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        empty = values.new_zeros(len(keys), keys.shape[-1], values.shape[-1])
        rates = self._rates(keys, strength)
        if not causal:
            return queries @ self._write(empty, keys, values, rates)
        chunked_keys = in_chunks(keys)
        starts, corrections, last = _write_chunks(
            empty, chunked_keys, in_chunks(values), in_chunks(rates)
        )
        _require_stable(last, keys, rates)
        # With the corrections as its values, the rest is an outer-product store.
        asking = in_chunks(queries)
        recalled = asking @ torch.stack(starts, 1)
        recalled += (asking @ chunked_keys.mT).tril_() @ torch.stack(corrections, 1)
        return from_chunks(recalled, queries.shape[1])

    def _rates(self, keys: Keys, strength: Tensor | None) -> Tensor:
        rate = 1.0 if self.rate is None else self.rate
        return rate * (keys.new_ones(*keys.shape[:2], 1) if strength is None else strength)

    def _write(self, matrix: Matrix, keys: Keys, values: Values, rates: Tensor) -> Matrix:
        for start in range(0, keys.shape[1], SEGMENT):
            part = (in_chunks(x[:, start : start + SEGMENT]) for x in (keys, values, rates))
            matrix = _write_chunks(matrix, *part)[2]
        _require_stable(matrix, keys, rates)
        return matrix

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return dim * value_dim

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"rate": Learnable(0.5, fraction=True)}


def _write_chunks(
    matrix: Matrix, keys: Tensor, values: Tensor, rates: Tensor
) -> tuple[list[Matrix], list[Values], Matrix]:
    """The matrix before each chunk, the corrections U that each chunk adds, and the last matrix.

    A correction is u = η(v − kW), and W holds the corrections before it. Within a chunk that is
    the triangular system (I + strictly_lower(ηKKᵀ)) U = η(V − KW).
    """
    overlaps = (rates * keys) @ keys.mT
    # Every chunk's system is solved at once; only the matrix passes from chunk to chunk.
    solvers = torch.linalg.solve_triangular(
        overlaps, torch.diag_embed(rates.squeeze(-1)), upper=False, unitriangular=True
    )
    starts, corrections = [], []
    for key, value, solver in zip(keys.unbind(1), values.unbind(1), solvers.unbind(1), strict=True):
        starts.append(matrix)
        corrections.append(torch.bmm(solver, torch.baddbmm(value, key, matrix, alpha=-1)))
        matrix = torch.baddbmm(matrix, key.mT, corrections[-1])
    return starts, corrections, matrix


def _require_stable(matrix: Matrix, keys: Keys, rates: Tensor) -> None:
    """A step with η‖k‖² > 2 overshoots by more than it corrects, and such errors multiply."""
    if matrix.detach().abs().max() < 1e30:
        return
    if (rates * keys.square().sum(-1, keepdim=True) > 2).any():
        raise InputError(
            "delta overflowed: its keys must be unit length, and rate × strength at most 2"
        )
