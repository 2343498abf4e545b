"""An MLP that holds facts in superposition: no hidden unit belongs to any one memory."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from toyformer.limits import require_memory
from toyformer.stores import blocks
from toyformer.stores.base import Store
from toyformer.stores.options import Bounds
from toyformer.stores.outer import Outer
from toyformer.stores.shapes import Keys, Queries, Recalled, Values, Weights, batch_shape


@dataclass(frozen=True)
class RandomFeatures(Store):
    """An outer-product store over φ(x) = (Ax ⊙ Bx) / √h, with A and B Gaussian, h × d.

    On average φ(x)·φ(k) is the squared similarity. There are h = 4d features unless h is given.
    """

    features: Annotated[int | None, Bounds(low=1, whole=True)] = None
    seed: Annotated[int, Bounds(low=0, high=2**63 - 1, whole=True)] = 0
    family: ClassVar[str] = "features"

    def _count(self, dim: int) -> int:
        return self.features or 4 * dim

    def _expand(self, vectors: Tensor) -> Tensor:
        dim, count = vectors.shape[-1], self._count(vectors.shape[-1])
        first, second = _projections(dim, count, self.seed).to(vectors)
        return torch.mul(vectors @ first, vectors @ second) / math.sqrt(count)

    def weights(self, queries: Queries, keys: Keys, *, causal: bool = False) -> Weights:
        batch_shape(queries, keys, keys, None, causal)
        weights = self._expand(queries) @ self._expand(keys).mT
        return weights.tril() if causal else weights

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        if strength is not None:
            values = strength * values
        if causal:
            return Outer().recall(self._expand(queries), self._expand(keys), values, causal=True)
        step = max(256, blocks.block_size(keys) // self._count(keys.shape[-1]))
        parts = zip(keys.split(step, 1), values.split(step, 1), strict=True)
        matrix: Tensor = functools.reduce(torch.add, (self._expand(k).mT @ v for k, v in parts))
        return self._expand(queries) @ matrix

    def _predicted_isr(
        self, memories: float, dim: int, similarity: float, mean_share: float
    ) -> float:
        """Over A and B, a weight has mean s² and variance (1 + 4s² + 3s⁴) / h."""
        second, fourth = 1 / dim, 3 / (dim * (dim + 2))  # E[s²] and E[s⁴] for random keys
        mean_square = fourth + (1 + 4 * second + 3 * fourth) / self._count(dim)
        # Two memories' weights share the query and the features, so they covary a little.
        mean_product = second**2 + (second + 7 * second**2) / self._count(dim)
        others = memories - 1
        interference = others * (mean_square + max(others - 1, 0) * mean_share * mean_product)
        return math.sqrt(interference) / similarity**2 if similarity else math.inf

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return self._count(dim) * value_dim


@functools.lru_cache(maxsize=8)
def _projections(dim: int, features: int, seed: int) -> Tensor:
    """Aᵀ and Bᵀ, stacked."""
    require_memory(2000 * features + 4 * dim * features, f"{features:,} features", "use fewer")
    with torch.inference_mode(False):  # the cached tensor may later take part in training
        return torch.randn(2, dim, features, generator=torch.Generator().manual_seed(seed))
