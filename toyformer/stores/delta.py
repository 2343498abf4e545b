"""The delta rule: a write corrects what the matrix already recalls for that key."""

from dataclasses import dataclass
from typing import Annotated

import torch

from toyformer.stores.base import DecayingStore
from toyformer.stores.kernels.delta import DeltaKernel
from toyformer.stores.learning import learned
from toyformer.stores.options import Bounds, Option
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.runtime.tensors import Key, Matrix, Value
from toyformer.stores.theory.linear import delta_isr


@dataclass(frozen=True)
class Delta(RecurrentStore):
    """DeltaNet (arXiv 2102.11174), without its feature map: a gradient step on ½‖kW − v‖².

    The rate is 1 unless it is given. A layer learns it, starting from 0.5.
    """

    rate: Annotated[Option | None, Bounds(low=0, high=2, without=0)] = learned(
        0.5, bare=None, fraction=True
    )
    family = "linear"
    about = (
        "This is the delta rule, as in DeltaNet: each write first erases what its key already "
        "recalls. The newest memory is exact, and older ones are gradually overwritten."
    )
    builtin_kernel = DeltaKernel
    builtin_formula = delta_isr

    def write(
        self, W: Matrix, key: Key, value: Value, strength: Option = 1.0, keep: Option = 1.0
    ) -> Matrix:
        W = keep * W
        error = value - key @ W
        return W + self.step_size() * strength * torch.outer(key, error)

    def step_size(self) -> Option:
        return 1.0 if self.rate is None else self.rate


@dataclass(frozen=True)
class GatedDeltaNet(DecayingStore, Delta):
    """`delta` with decay (arXiv 2412.06464), without the paper's convolution and output gate."""

    about = (
        "This is the delta rule with decay, as in Gated DeltaNet. Each write decays the state, "
        "and then replaces the value that its key recalled before."
    )
