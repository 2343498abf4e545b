"""The steps from a linear store to attention: more and more terms of the exponential."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch

from toyformer.stores.gated import GatedStore
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.shapes import Weights


@dataclass(frozen=True)
class ExpSeries(GatedStore):
    """The first terms of e^(βs) = 1 + βs + (βs)²/2 + ..., with β = √d unless it is given."""

    terms: int = 3
    beta: Annotated[Option | None, Bounds(low=0, high=1e9, without=0)] = None
    family: ClassVar[str] = "series"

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
