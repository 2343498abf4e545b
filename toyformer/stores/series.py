"""Stores between linear attention and softmax, which truncate the series of the exponential."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels.series import ExpSeriesKernel
from toyformer.stores.learning import StartByLayer, learned
from toyformer.stores.options import Bounds, Option
from toyformer.stores.runtime.tensors import Weights


@dataclass(frozen=True)
class ExpSeries(GatedStore):
    """The first terms of e^(βs) = 1 + βs + (βs)²/2 + ..., with β = √d unless it is given.

    With three terms it is Based (arXiv 2402.18668), without its normaliser.
    """

    terms: int = 3
    beta: Annotated[Option | None, Bounds(low=0, high=1e9, without=0)] = learned(
        StartByLayer(context=lambda dim, _: math.sqrt(dim), weight=1.0), bare=None, positive=True
    )
    family = "series"
    builtin_kernel = ExpSeriesKernel

    @property
    def about(self) -> str:
        return (
            f"This is attention with the exponential replaced by the first {self.terms} terms of "
            "its Taylor series. With more terms, it is less like a linear layer and holds more "
            "memories."
        )

    def gate(self, similarity: Weights) -> Weights:
        beta = 1.0 if self.beta is None else self.beta
        highest, *lower = (beta**n / math.factorial(n) for n in range(self.terms - 1, 0, -1))
        # Horner's rule: 1 + s(a + s(b + ...)).
        total = similarity * highest
        for coefficient in lower:
            total = total.add_(coefficient).mul_(similarity)
        return total.add_(1)

    def with_defaults_for(self, dim: int, memories: float) -> Self:
        return super().with_defaults_for(dim, memories).with_defaults(beta=math.sqrt(dim))
