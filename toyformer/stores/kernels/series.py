"""The kernel of `exp2`, `exp3` and `exp4`, whose state stops growing.

A polynomial in q·k is a linear store over products of coordinates. The state is the keys and
values until that store's matrix is the smaller, and from then on the matrix alone.
"""

import functools
import itertools
import math
from collections import Counter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.kernels.chunks import decay_state
from toyformer.stores.kernels.gates import GateKernel
from toyformer.stores.kernels.linear import feature_matrix
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Queries, Recalled, State
from toyformer.stores.runtime.tracing import cached_constant


class ExpSeriesKernel(GateKernel):
    """Its state is the keys, the values and the matrix. Those that are not in use have no rows."""

    def start(self, dim: int, value_dim: int) -> State:
        return *super().start(dim, value_dim), torch.zeros(0, value_dim)

    def write(self, state: State, memories: Memories) -> State:
        cached, matrix = self.memories_in(super().write(state[:2], memories)), state[2]
        dim, value_dim = cached.dim, matrix.shape[-1]
        list_size = super().state_size(cached.length, dim, value_dim)
        if not matrix.shape[1] and list_size < self._feature_count(dim) * value_dim:
            return cached.keys, cached.values, matrix
        added = feature_matrix(self._polynomial_features, self._feature_count(dim), cached)
        matrix = decay_state(matrix, memories.keep) + added if matrix.shape[1] else added
        return cached.keys[:, :0].clone(), cached.values[:, :0].clone(), matrix

    def read(self, state: State, queries: Queries) -> Recalled:
        if not state[2].shape[1]:
            return super().read(state[:2], queries)
        dim = queries.shape[-1]
        beta = self.store.with_defaults_for(dim, 1).beta
        divisors = _monomials(dim, self.store.terms - 1)[-1].to(queries)
        return self._polynomial_features(beta * queries) / divisors @ state[2]

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        return min(
            super().state_size(memories, dim, value_dim), self._feature_count(dim) * value_dim
        )

    def _feature_count(self, dim: int) -> int:
        return math.comb(dim + self.store.terms - 1, dim)

    def _polynomial_features(self, vectors: Tensor) -> Tensor:
        """Return 1, each coordinate, each product of two coordinates, and so on."""
        factors = _monomials(vectors.shape[-1], self.store.terms - 1)[:-1].to(vectors.device)
        with_one = pad(vectors, (1, 0), value=1)
        return functools.reduce(torch.mul, (with_one[..., indices] for indices in factors))


@cached_constant
def _monomials(dim: int, degree: int) -> NDArray[np.int64]:
    """Return a column for each monomial: its factors (0 stands for the number 1) and its divisor.

    In the series of e^(q·k), a monomial's divisor is the product of the factorials of its powers.
    """
    return np.array(
        [
            [*factors, math.prod(map(math.factorial, Counter(filter(None, factors)).values()))]
            for factors in itertools.combinations_with_replacement(range(dim + 1), degree)
        ]
    ).T.copy()
