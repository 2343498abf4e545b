"""How a store declares the bounds of its options, and the inputs that tokens give it."""

from dataclasses import dataclass

from torch import Tensor

Option = float | Tensor
"""A number, or the parameter that a layer passes in its place."""


class PerChannel(float):
    """In `token_inputs`, the initial logit of an input that has a value for each key channel."""


@dataclass(frozen=True)
class ExtraKey:
    """In `token_inputs`, a further unit key for each token, from a projection of its own."""


@dataclass(frozen=True)
class ExtraValue:
    """In `token_inputs`, a further value for each token, from a projection of its own."""


@dataclass(frozen=True)
class Bounds:
    """The range of an option that a store's name may set. The defaults leave room in float32."""

    low: float = -1e20
    high: float = 1e20
    whole: bool = False
    without: float | None = None
    """An endpoint that is excluded from the range."""

    def allows(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int if self.whole else int | float):
            return False
        return self.low <= value <= self.high and value != self.without

    def __str__(self) -> str:
        low = "above" if self.without == self.low else "at least"
        high = "below" if self.without == self.high else "at most"
        kind = "whole number" if self.whole else "number"
        return f"a {kind} {low} {self.low:g} and {high} {self.high:g}"
