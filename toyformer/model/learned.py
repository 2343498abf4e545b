"""Parameters for the options of a store, which has none of its own."""

import math

import torch
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.stores import Store


class Scalar(nn.Module):
    """A learned number, kept as its log or logit so that it stays positive or a fraction."""

    def __init__(self, start: float, fraction: bool = False) -> None:
        super().__init__()
        self.fraction = fraction
        self.raw = nn.Parameter(torch.tensor(math.log(start / (1 - start) if fraction else start)))

    def forward(self) -> Tensor:
        return self.raw.sigmoid() if self.fraction else self.raw.exp()


class TokenGate(nn.Linear):
    """The logit of a number from 0 to 1 for each token and head. At first it is `start` for all."""

    def __init__(self, width: int, heads: int, start: float) -> None:
        self.start = start
        super().__init__(width, heads)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, self.start)


def fast_parameters(module: nn.Module) -> list[nn.Parameter]:
    """The parameters that have far to go, and so should learn ten times as fast as the rest."""
    parts = [part for part in module.modules() if isinstance(part, Scalar | TokenGate)]
    return [part.raw if isinstance(part, Scalar) else part.bias for part in parts]


class LearnedStore(nn.Module):
    """A store, with a parameter for each option that it can learn and the user left unset."""

    def __init__(self, store: Store, dim: int, unit_keys: bool) -> None:
        super().__init__()
        for name, held in vars(store).items():
            if isinstance(held, nn.Parameter | nn.Module):
                raise InputError(
                    f"{type(store).__name__}.{name} would never be trained, as a store holds no "
                    "parameters: write the layer as an nn.Module, for --config causal"
                )
        self.base = store
        self.options = nn.ModuleDict(
            {
                name: Scalar(option.start, option.fraction)
                for name, option in store.learnable(dim, unit_keys).items()
                if getattr(store, name) is None
            }
        )

    def forward(self) -> Store:
        return self.base.with_options(**{name: value() for name, value in self.options.items()})

    def values(self) -> dict[str, float]:
        """What has been learned so far."""
        return {name: value().item() for name, value in self.options.items()}

    def extra_repr(self) -> str:
        return repr(self.base)
