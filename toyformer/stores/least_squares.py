"""MesaNet: the one matrix that recalls all the memories with the least squared error."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.shapes import (
    Keys,
    Queries,
    Recalled,
    Values,
    Weights,
    batch_shape,
    from_chunks,
    in_chunks,
    in_float64,
    sum_of_earlier,
)

FLOAT32_RIDGE = 0.01
"""The smallest ridge, relative to a key's squared length, that float32 solves accurately."""


@dataclass(frozen=True)
class LeastSquares(Store):
    """W minimises ‖KW − V‖² + λ‖W‖². With no ridge λ, it is the pseudoinverse: W = K⁺V."""

    ridge: Annotated[Option | None, Bounds(low=0)] = None
    family: ClassVar[str] = "linear"

    def weights(self, queries: Queries, keys: Keys, *, causal: bool = False) -> Weights:
        if causal:
            return super().weights(queries, keys, causal=True)
        batch_shape(queries, keys, keys, None, causal)
        return (in_float64(queries) @ self._inverse(in_float64(keys))).to(keys)

    def _inverse(self, keys: Keys) -> Tensor:
        """The definition: (KᵀK + λI)⁻¹Kᵀ."""
        inverse: Tensor
        if not self.ridge:
            inverse = torch.linalg.pinv(keys)  # lstsq's default CPU driver misjudges the rank
        else:
            ridge = _eye(self.ridge, keys, keys.shape[-1])
            inverse = torch.linalg.solve(keys.mT @ keys + ridge, keys.mT)
        return inverse

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        if causal and not self.ridge:
            raise InputError(
                "causal least-squares needs a ridge above zero, as in least-squares:ridge=0.1"
            )
        if strength is not None:
            # Strength multiplies a squared error. The inner `where` keeps √0's gradient finite.
            root = torch.where(strength > 0, torch.where(strength > 0, strength, 1).sqrt(), 0)
            keys, values = root * keys, root * values
        if not causal:
            matrix = self._inverse(in_float64(keys)) @ in_float64(values)
            return (in_float64(queries) @ matrix).to(queries)
        assert self.ridge is not None
        if self.ridge >= 0.99 * FLOAT32_RIDGE * keys.detach().square().sum(-1).max():
            try:
                return _recall_causally(queries, keys, values, self.ridge)
            except torch.linalg.LinAlgError:
                pass  # a long run of near-equal keys: float64 below
        precise = in_float64(queries), in_float64(keys), in_float64(values)
        return _recall_causally(*precise, self.ridge).to(queries)

    def _predicted_isr(
        self, memories: float, dim: int, similarity: float, mean_share: float
    ) -> float:
        """Weights are as often negative as positive, so the values' mean adds nothing."""
        if self.ridge:
            return math.nan
        if memories == 1:
            return 0.0
        if similarity == 0:
            return math.inf
        noise = (1 - similarity**2) / similarity**2
        if memories == dim:
            return math.inf if noise else 0.0
        if memories < dim:
            return math.sqrt(noise * memories / (dim - memories))
        return math.sqrt(memories / dim - 1 + noise * memories**2 / (dim * (memories - dim)))

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        """KᵀK and KᵀV."""
        return dim * (dim + value_dim)

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"ridge": Learnable(0.1)}


def _eye(scale: Option, like: Tensor, size: int) -> Tensor:
    identity = torch.eye(size, dtype=like.dtype, device=like.device)
    return identity * (scale.to(like.device) if isinstance(scale, Tensor) else scale)


def _recall_causally(queries: Queries, keys: Keys, values: Values, ridge: Option) -> Recalled:
    """The exact solution at every position, with two Cholesky factors a chunk and no loop.

    Whitened by the keys of all earlier chunks, a chunk is a ridge regression with λ = 1 on what
    their matrix gets wrong. The factor of I + KKᵀ is triangular, so that it solves that
    regression for every prefix of the chunk at once.
    """
    tokens = queries.shape[1]
    queries, keys, values = in_chunks(queries), in_chunks(keys), in_chunks(values)
    chunk, dim = keys.shape[-2:]

    earlier = torch.linalg.cholesky(sum_of_earlier(keys.mT @ keys) + _eye(ridge, keys, dim))
    whiten = solve_triangular(earlier, _eye(1.0, keys, dim), upper=False)
    matrix = whiten @ sum_of_earlier(keys.mT @ values)
    queries, keys = queries @ whiten.mT, keys @ whiten.mT

    within = torch.linalg.cholesky(keys @ keys.mT + _eye(1.0, keys, chunk))
    solve = solve_triangular(within, _eye(1.0, keys, chunk), upper=False)
    weights = (queries @ (solve @ keys).mT).tril_()
    return from_chunks(queries @ matrix + weights @ (solve @ (values - keys @ matrix)), tokens)
