"""The gates of MLPs. An MLP's first matrix holds keys, and its second holds values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import silu

from toyformer.stores.gated import GatedStore
from toyformer.stores.options import Bounds
from toyformer.stores.shapes import Weights


@dataclass(frozen=True)
class ReluPower(GatedStore):
    """Ignore dissimilar keys. Each further power multiplies capacity by nearly the dimension."""

    power: Annotated[float, Bounds(low=0, without=0)] = 1.0
    threshold: Annotated[float, Bounds(high=1, without=1)] = 0.0
    family: ClassVar[str] = "mlp"

    @property
    def about(self) -> str:
        plain = "An MLP. It keeps every key, and ignores those that point away from the query."
        power = f"Raising similarities to the power {self.power:g} makes the best match stand out."
        return plain if self.power == 1 else f"{plain} {power}"

    def gate(self, similarity: Weights) -> Weights:
        above = (similarity - self.threshold if self.threshold else similarity).relu()
        return above if self.power == 1 else above**self.power

    # The rest repeats the gate for speed: no copies, and for the square no autograd.

    def gate_in_place(self, similarity: Weights) -> Weights:
        above = self._above_in_place(similarity)
        return above if self.power == 1 else above.pow_(self.power)

    def gate_with_backward(
        self, similarity: Weights, learned: list[Tensor]
    ) -> tuple[Weights, Callable[[Weights], tuple[Tensor, ...]]]:
        if self.power != 2 or learned:
            return super().gate_with_backward(similarity, learned)
        above = self._above_in_place(similarity)

        def backward(gradient: Weights) -> tuple[Tensor, ...]:  # 2 · above · gradient, in one pass
            return (torch.addcmul(above.new_zeros(()), gradient, above, value=2, out=gradient),)

        return above * above, backward

    def _above_in_place(self, similarity: Weights) -> Weights:
        return (similarity.sub_(self.threshold) if self.threshold else similarity).relu_()


@dataclass(frozen=True)
class SwiGLU(GatedStore):
    """SwiGLU with its gate and input weights tied: s² / (1 + e^−s), a smooth squared ReLU."""

    family: ClassVar[str] = "mlp"
    about: ClassVar[str] = (
        "An MLP with the smooth gate that most language models use. It keeps every key, and all "
        "but ignores those unlike the query."
    )

    def gate(self, similarity: Weights) -> Weights:
        return similarity * silu(similarity)

    def gate_in_place(self, similarity: Weights) -> Weights:
        return silu(similarity).mul_(similarity)
