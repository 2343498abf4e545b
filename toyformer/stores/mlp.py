"""The activations (`gate`) of MLPs, whose first matrix holds keys and second holds values.

That reading is from Geva and others (arXiv 2012.14913). Biases are left out.
"""

from dataclasses import dataclass
from typing import Annotated

from torch.nn.functional import silu

from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels.mlp import ReluPowerKernel, SwiGLUKernel
from toyformer.stores.options import Bounds
from toyformer.stores.runtime.tensors import Weights


@dataclass(frozen=True)
class ReluPower(GatedStore):
    """A ReLU raised to a power. Each further power multiplies capacity by nearly the dimension."""

    power: Annotated[float, Bounds(low=0, without=0)] = 1.0
    threshold: Annotated[float, Bounds(high=1, without=1)] = 0.0
    family = "mlp"
    builtin_kernel = ReluPowerKernel

    @property
    def about(self) -> str:
        plain = (
            "This is an MLP with a ReLU activation. It keeps every key, and ignores those that "
            "point away from the query."
        )
        power = f"Raising similarities to the power {self.power:g} makes the best match stand out."
        return plain if self.power == 1 else f"{plain} {power}"

    def gate(self, similarity: Weights) -> Weights:
        rectified = (similarity - self.threshold if self.threshold else similarity).relu()
        return rectified if self.power == 1 else rectified**self.power


class SwiGLU(GatedStore):
    """SwiGLU (arXiv 2002.05202) with its gate and input weights tied: a smooth squared ReLU."""

    family = "mlp"
    about = (
        "This is an MLP with the SwiGLU activation that most language models use. It keeps every "
        "key, and gives very little weight to those that are unlike the query."
    )
    builtin_kernel = SwiGLUKernel

    def gate(self, similarity: Weights) -> Weights:
        return similarity * silu(similarity)
