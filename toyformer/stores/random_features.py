"""An MLP that holds facts in superposition: no hidden unit belongs to any one memory."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from toyformer.limits import require_memory
from toyformer.stores import fading
from toyformer.stores.batched import BatchedStore
from toyformer.stores.options import Bounds
from toyformer.stores.outer import Outer, matrix_of_features
from toyformer.stores.predictions import Setting
from toyformer.stores.shapes import Memories, Queries, Recalled, Weights, constant
from toyformer.stores.states import State, StateShapes


@dataclass(frozen=True)
class RandomFeatures(BatchedStore):
    """An outer-product store over φ(x) = (Ax ⊙ Bx) / √h, with A and B Gaussian, h × d.

    On average φ(x)·φ(k) is the squared similarity. There are h = 4d features unless h is given.
    """

    features: Annotated[int | None, Bounds(low=1, whole=True)] = None
    seed: Annotated[int, Bounds(low=0, high=2**63 - 1, whole=True)] = 0
    family: ClassVar[str] = "features"
    about: ClassVar[str] = (
        "An MLP whose hidden units are random, so that each memory is spread over all of them "
        "and no unit belongs to one memory."
    )

    def _count(self, dim: int) -> int:
        return self.features or 4 * dim

    def _expand(self, vectors: Tensor) -> Tensor:
        dim, count = vectors.shape[-1], self._count(vectors.shape[-1])
        first, second = _projections(dim, count, self.seed).to(vectors)
        return torch.mul(vectors @ first, vectors @ second) / math.sqrt(count)

    def _expanded(self, queries: Queries, memories: Memories) -> tuple[Queries, Memories]:
        return self._expand(queries), memories._replace(keys=self._expand(memories.keys))

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        return Outer()._weights(*self._expanded(queries, memories), causal)

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        if not causal:
            return self._read((self._matrix(memories),), queries)
        if memories.strength is not None:
            memories = memories._replace(values=memories.strength * memories.values, strength=None)
        return Outer()._recall(*self._expanded(queries, memories), causal)

    def _matrix(self, memories: Memories) -> Tensor:
        keys, values = memories.keys, fading.as_written(memories)
        return matrix_of_features(self._expand, self._count(keys.shape[-1]), keys, values)

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return self._count(dim) * value_dim

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(self._count(dim), value_dim)]

    def _write(self, state: State, memories: Memories) -> State:
        return (fading.faded_by_all(state[0], memories.keep) + self._matrix(memories),)

    def _read(self, state: State, queries: Queries) -> Recalled:
        return self._expand(queries) @ state[0]

    def _continue(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        return Outer()._continue(state, *self._expanded(queries, memories))

    def _predicted_isr(self, setting: Setting) -> float:
        """Over A and B, a weight has mean s² and variance (1 + 4s² + 3s⁴) / h."""
        cosines, log_chance = setting.cosines()
        second, fourth = (float((cosines**n * log_chance.exp()).sum()) for n in (2, 4))
        count, similarity = self._count(setting.dim), setting.similarity
        mean_square = fourth + (1 + 4 * second + 3 * fourth) / count
        # Two memories' weights share the query and the features, so they covary a little.
        mean_product = second**2 + (second + 7 * second**2) / count
        others = setting.memories - 1
        shared = max(others - 1, 0) * setting.mean_share * mean_product
        return (
            math.sqrt(others * (mean_square + shared)) / similarity**2 if similarity else math.inf
        )


@constant
def _projections(dim: int, features: int, seed: int) -> NDArray[np.float32]:
    """Aᵀ and Bᵀ, stacked."""
    require_memory(2000 * features + 4 * dim * features, f"{features:,} features", "use fewer")

    def draw() -> NDArray[np.float32]:
        return torch.randn(2, dim, features, generator=torch.Generator().manual_seed(seed)).numpy()

    # A tracer would put a fake or a fresh draw in their place. It follows only its own thread.
    with ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(draw).result()
