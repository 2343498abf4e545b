"""What a layer learns on behalf of its store, which has no parameters of its own."""

import copy
import math

import torch
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.stores import RecurrentStore, Store
from toyformer.stores.runtime.recall_weights import is_weighted_sum
from toyformer.stores.runtime.references import as_state_tuple
from toyformer.stores.runtime.tensors import at_least_float32


def _undecayed(start: Tensor) -> nn.Parameter:
    """Weight decay would pull a keep or a rate to one half. The mark is the one that Mamba uses."""
    parameter = nn.Parameter(start)
    vars(parameter)["_no_weight_decay"] = True
    return parameter


class Scalar(nn.Module):
    """A learned number, kept as its log or logit so that it stays positive or a fraction."""

    def __init__(self, start: float, fraction: bool = False) -> None:
        super().__init__()
        self.fraction = fraction
        self.raw = _undecayed(torch.tensor(math.log(start / (1 - start) if fraction else start)))

    def forward(self) -> Tensor:
        raw = at_least_float32(self.raw)  # in bfloat16, a rate of 0.999 would round to 1
        return raw.sigmoid() if self.fraction else raw.exp()


class TokenGate(nn.Module):
    """The logits of numbers from 0 to 1 for each token. At first they are `start` for all.

    It is no `nn.Linear`, so that a model that initialises all of those leaves this start alone.
    """

    def __init__(self, width: int, outputs: int, start: float) -> None:
        super().__init__()
        self.start = float(start)
        self.weight = nn.Parameter(torch.empty(outputs, width))
        self.bias = _undecayed(torch.empty(outputs))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, self.start)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


def fast_parameters(module: nn.Module) -> list[nn.Parameter]:
    """The parameters that have far to go, and so should learn ten times as fast as the rest."""
    parts = [part for part in module.modules() if isinstance(part, Scalar | TokenGate)]
    return [part.raw if isinstance(part, Scalar) else part.bias for part in parts]


class LearnedStore(nn.Module):
    """A store, with a parameter for each option that it can learn and the user left unset."""

    def __init__(self, store: Store, dim: int, value_dim: int, unit_keys: bool) -> None:
        super().__init__()
        for name, held in vars(store).items():
            if isinstance(held, nn.Parameter | nn.Module):
                raise InputError(
                    f"{type(store).__name__}.{name} would never be trained, as a store holds no "
                    "parameters: write the layer as an nn.Module, for --config causal"
                )
        self.base = store
        self.sizes = dim, value_dim
        self.options = nn.ModuleDict(
            {
                name: Scalar(*option)
                for name, option in store.learnable(dim, unit_keys).items()
                if getattr(store, name) is None
            }
        )
        self.start = None
        if isinstance(store, RecurrentStore) and store.learns_start:
            self.start = nn.ParameterList(as_state_tuple(store.start(dim, value_dim)))

    def forward(self) -> Store:
        """The store with what has been learned in place."""
        store = self.base.with_options(**{name: value() for name, value in self.options.items()})
        if (start := self.start) is not None:
            store = copy.copy(store)
            object.__setattr__(store, "start", lambda *sizes: tuple(start))
        return store

    def has_weights(self) -> bool:
        """Whether its recall is a weighted sum of the values. A learned start adds to that sum."""
        like = at_least_float32(next(self.parameters(), torch.zeros(())))
        return self.start is None and is_weighted_sum(self(), *self.sizes, like)

    def values(self) -> dict[str, float]:
        """What has been learned so far."""
        return {name: value().item() for name, value in self.options.items()}

    def extra_repr(self) -> str:
        return repr(self.base)
