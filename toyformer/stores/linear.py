"""Linear stores: one matrix W, to which every memory is added."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from toyformer.stores.base import DecayingStore
from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels.linear import LinearKernel, RandomFeaturesKernel
from toyformer.stores.options import Bounds, Option
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.runtime.tensors import Key, Matrix, Value, Weights
from toyformer.stores.runtime.tracing import cached_constant
from toyformer.stores.theory.linear import random_features_isr
from toyformer.support.limits import require_memory


@dataclass(frozen=True)
class Outer(RecurrentStore, GatedStore):
    """Linear attention (arXiv 2006.16236), without its feature map and its normaliser."""

    family = "linear"
    about = (
        "This is a linear layer, or linear attention. It adds every memory into one matrix, so "
        "each new memory blurs all the others a little."
    )
    forgets = False
    needs_unit_keys = False
    builtin_kernel = LinearKernel

    def write(
        self, W: Matrix, key: Key, value: Value, strength: Option = 1.0, keep: Option = 1.0
    ) -> Matrix:
        return keep * W + strength * torch.outer(key, value)

    def gate(self, similarity: Weights) -> Weights:
        """Return the similarity: q @ Σ outer(k, v) = Σ (q·k) v, so this is a list store too."""
        return similarity


@dataclass(frozen=True)
class Mamba2(DecayingStore, Outer):
    """`outer` with decay: Mamba-2 (arXiv 2405.21060), without its convolution and output gate.

    With the same decay for every token, it is RetNet's rule.
    """

    about = (
        "This is linear attention whose state decays a little at every write, as in Mamba-2. It "
        "gives up old memories to keep the recent ones clear."
    )


@dataclass(frozen=True)
class RandomFeatures(RecurrentStore):
    """`outer` over φ(x) = (Ax ⊙ Bx) / √h: an MLP with random hidden units, which it does not learn.

    A and B are Gaussian, h × d, and h = 4d unless it is given. On average φ(x)·φ(k) is the squared
    similarity (Kar and Karnick, arXiv 1201.6530).
    """

    features: Annotated[int | None, Bounds(low=1, whole=True)] = None
    seed: Annotated[int, Bounds(low=0, high=2**63 - 1, whole=True)] = 0
    family = "features"
    about = (
        "This is an MLP with fixed, random hidden units. Each memory is spread over all of them, "
        "so no unit belongs to one memory."
    )
    forgets = False
    needs_unit_keys = False
    builtin_kernel = RandomFeaturesKernel
    builtin_formula = random_features_isr

    def start(self, dim: int, value_dim: int) -> Matrix:
        return torch.zeros(self.hidden_units(dim), value_dim)

    def write(
        self, W: Matrix, key: Key, value: Value, strength: Option = 1.0, keep: Option = 1.0
    ) -> Matrix:
        return keep * W + strength * torch.outer(self.feature_map(key), value)

    def read(self, W: Matrix, query: Key) -> Value:
        return self.feature_map(query) @ W

    def feature_map(self, x: Tensor) -> Tensor:
        """Return the random features φ(x)."""
        dim = x.shape[-1]
        A, B = _gaussian_pair(dim, self.hidden_units(dim), self.seed).to(x)
        return torch.mul(x @ A, x @ B) / math.sqrt(self.hidden_units(dim))

    def hidden_units(self, dim: int) -> int:
        return self.features or 4 * dim


@cached_constant
def _gaussian_pair(dim: int, features: int, seed: int) -> NDArray[np.float32]:
    require_memory(2000 * features + 4 * dim * features, f"{features:,} features", "use fewer")

    def draw() -> NDArray[np.float32]:
        return torch.randn(2, dim, features, generator=torch.Generator().manual_seed(seed)).numpy()

    # A tracer would replace the draw with a fake or a fresh one, but it sees only its own thread.
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(draw).result()
