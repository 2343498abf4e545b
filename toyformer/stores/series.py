"""The steps from a linear store to attention: more and more terms of the exponential."""

import functools
import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores import fading
from toyformer.stores.gated import GatedStore
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.outer import matrix_of_features
from toyformer.stores.shapes import Memories, Queries, Recalled, Weights, constant
from toyformer.stores.states import State, StateShapes


@dataclass(frozen=True)
class ExpSeries(GatedStore):
    """The first terms of e^(βs) = 1 + βs + (βs)²/2 + ..., with β = √d unless it is given."""

    terms: int = 3
    beta: Annotated[Option | None, Bounds(low=0, high=1e9, without=0)] = None
    family: ClassVar[str] = "series"

    @property
    def about(self) -> str:
        return (
            f"Attention with its exponential cut down to {self.terms} terms of a series. More "
            "terms take it further from a linear layer, and hold more memories."
        )

    def gate(self, similarity: Weights) -> Weights:
        beta = 1.0 if self.beta is None else self.beta  # `at` sets it wherever d is known
        coefficients = [
            torch.as_tensor(beta**n / math.factorial(n), dtype=similarity.dtype).to(similarity)
            for n in range(self.terms)
        ]
        # Horner's rule: a + s(b + s(c + ...)).
        total = coefficients.pop() * similarity
        while len(coefficients) > 1:
            total = total.add_(coefficients.pop()).mul_(similarity)
        return total.add_(coefficients.pop())

    def at(self, dim: int, memories: float) -> GatedStore:
        return self.with_defaults(beta=math.sqrt(dim))

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"beta": Learnable(math.sqrt(dim) if unit_keys else 1.0)}

    # A polynomial in q·k is a linear store over products of coordinates. The state is the keys
    # and values until that store's matrix is the smaller, and from then on the matrix alone.

    def _features(self, dim: int) -> int:
        return math.comb(dim + self.terms - 1, self.terms - 1)

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return min(memories * (dim + value_dim), self._features(dim) * value_dim)

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(None, dim), (None, value_dim), ((0, self._features(dim)), value_dim)]

    def _write(self, state: State, memories: Memories) -> State:
        (keys, values), matrix = super()._write(state[:2], memories), state[2]
        (batch, count, dim), value_dim = keys.shape, values.shape[-1]
        if not matrix.shape[1] and count * (dim + value_dim) < self._features(dim) * value_dim:
            return keys, values, matrix
        added = matrix_of_features(self._products, self._features(dim), keys, values)
        matrix = fading.faded_by_all(matrix, memories.keep) + added if matrix.shape[1] else added
        return keys.new_zeros(batch, 0, dim), values.new_zeros(batch, 0, value_dim), matrix

    def _read(self, state: State, queries: Queries) -> Recalled:
        if not state[2].shape[1]:
            return super()._read(state, queries)
        dim = queries.shape[-1]
        beta = math.sqrt(dim) if self.beta is None else self.beta
        divisors = _monomials(dim, self.terms - 1)[-1].to(queries)
        return self._products(beta * queries) / divisors @ state[2]

    def _products(self, vectors: Tensor) -> Tensor:
        """1, each coordinate, each product of two, and so on."""
        factors = _monomials(vectors.shape[-1], self.terms - 1)[:-1].to(vectors.device)
        with_one = pad(vectors, (1, 0), value=1)
        return functools.reduce(torch.mul, (with_one[..., chosen] for chosen in factors))


@constant
def _monomials(dim: int, degree: int) -> NDArray[np.int64]:
    """A column for each product: its factors, where 0 stands for the number 1, then its divisor.

    In the series of e^(q·k), the divisor of a product is that of the factorials of its powers.
    """
    return np.array(
        [
            [*factors, math.prod(map(math.factorial, Counter(filter(None, factors)).values()))]
            for factors in itertools.combinations_with_replacement(range(dim + 1), degree)
        ]
    ).T.copy()
