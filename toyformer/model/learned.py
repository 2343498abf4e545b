"""The parameters that a layer learns on behalf of its store, which has none of its own."""

import copy
import math

import torch
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.stores import RecurrentStore, Store
from toyformer.stores.runtime.recall_weights import is_weighted_sum
from toyformer.stores.runtime.references import as_state_tuple
from toyformer.stores.runtime.tensors import at_least_float32


def _no_decay_parameter(start: Tensor) -> nn.Parameter:
    """Mark a parameter as Mamba does, since weight decay would pull a decay or rate to one half."""
    parameter = nn.Parameter(start)
    vars(parameter)["_no_weight_decay"] = True
    return parameter


class Scalar(nn.Module):
    """A learned number, kept as its log or logit so that it stays positive or a fraction."""

    def __init__(self, start: float, fraction: bool = False) -> None:
        super().__init__()
        self.fraction = fraction
        self.raw = _no_decay_parameter(
            torch.tensor(math.log(start / (1 - start) if fraction else start))
        )

    def forward(self) -> Tensor:
        raw = at_least_float32(self.raw)  # In bfloat16, a rate of 0.999 would round to 1.
        return raw.sigmoid() if self.fraction else raw.exp()


class TokenGate(nn.Module):
    """A linear map from each token to the logits of its gates, which all begin at `start`.

    It is not an `nn.Linear`, so that a model that initialises all of those leaves it alone.
    """

    def __init__(self, width: int, outputs: int, start: float) -> None:
        super().__init__()
        self.start = float(start)
        self.weight = nn.Parameter(torch.empty(outputs, width))
        self.bias = _no_decay_parameter(torch.empty(outputs))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, self.start)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


def high_lr_parameters(module: nn.Module) -> list[nn.Parameter]:
    """Return the parameters that have far to move, and so get ten times the learning rate."""
    parts = [part for part in module.modules() if isinstance(part, Scalar | TokenGate)]
    return [part.raw if isinstance(part, Scalar) else part.bias for part in parts]


class LearnedStore(nn.Module):
    """A store, with a parameter for each option that it can learn and the user left unset."""

    def __init__(self, store: Store, dim: int, value_dim: int, unit_keys: bool) -> None:
        super().__init__()
        for name, value in vars(store).items():
            if isinstance(value, nn.Parameter | nn.Module):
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
        """Return the store with the learned options and initial state filled in."""
        store = self.base.with_options(**{name: value() for name, value in self.options.items()})
        if (start := self.start) is not None:
            store = copy.copy(store)
            object.__setattr__(store, "start", lambda *sizes: tuple(start))
        return store

    def has_weights(self) -> bool:
        """Return whether a recall is a weighted sum of the values. A learned start adds to it."""
        like = at_least_float32(next(self.parameters(), torch.zeros(())))
        return self.start is None and is_weighted_sum(self(), *self.sizes, like)

    def values(self) -> dict[str, float]:
        """Return the current value of each learned option."""
        return {name: value().item() for name, value in self.options.items()}

    def extra_repr(self) -> str:
        return repr(self.base)
