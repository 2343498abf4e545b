"""Least squares: the one matrix that recalls all the memories with the least squared error."""

from dataclasses import dataclass
from typing import Annotated

import torch

from toyformer.stores.base import DecayingStore
from toyformer.stores.kernels.least_squares import LeastSquaresKernel
from toyformer.stores.learning import learned
from toyformer.stores.options import Bounds, Option
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.runtime.tensors import Key, State, Value
from toyformer.stores.theory.linear import least_squares_isr


@dataclass(frozen=True)
class LeastSquares(RecurrentStore):
    """W minimises ‖KW − V‖² + λ‖W‖², so W = (H + λI)⁻¹G, with H = KᵀK and G = KᵀV.

    With no ridge λ, it is Kohonen's optimal linear memory, W = K⁺V. A layer learns λ.
    """

    ridge: Annotated[Option | None, Bounds(low=0)] = learned(0.1, bare=None, positive=True)
    default_ridge = 0.0
    family = "linear"
    about = (
        "This store fits one matrix to all the memories by least squares. It holds about twice as "
        "many memories as a plain linear layer. With noisy queries, its ISR peaks when the number "
        "of memories is close to the key dimension, because a matrix that only just fits them all "
        "amplifies the noise. Near that peak, a larger dimension can make recall worse."
    )
    forgets = False
    needs_unit_keys = False
    builtin_kernel = LeastSquaresKernel
    builtin_formula = least_squares_isr

    def start(self, dim: int, value_dim: int) -> State:
        return torch.zeros(dim, dim), torch.zeros(dim, value_dim)

    def write(
        self, state: State, key: Key, value: Value, strength: Option = 1.0, keep: Option = 1.0
    ) -> State:
        H, G = state
        H = keep * H + strength * torch.outer(key, key)
        G = keep * G + strength * torch.outer(key, value)
        return H, G

    def read(self, state: State, query: Key) -> Value:
        H, G = state
        identity = torch.eye(len(H)).to(H)
        W: Value = torch.linalg.pinv(H + self.penalty() * identity) @ G
        return query @ W

    def penalty(self) -> Option:
        """Return the ridge penalty λ."""
        return self.default_ridge if self.ridge is None else self.ridge


@dataclass(frozen=True)
class MesaNet(DecayingStore, LeastSquares):
    """`least-squares` with decay (arXiv 2506.05233). H and G decay, and the ridge does not.

    It solves exactly, where the paper takes steps of conjugate gradients.
    """

    default_ridge = 0.1
    about = (
        "This is least squares with decay, as in MesaNet. The older a memory is, the less its "
        "error counts in the fit."
    )
