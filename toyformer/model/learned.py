"""The parameters that a layer learns on behalf of its store, which has none of its own."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.stores import RecurrentStore, Store
from toyformer.stores.learning import options_to_learn
from toyformer.stores.options import Option
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.checks import is_extra_value
from toyformer.stores.runtime.dispatch import backend_for
from toyformer.stores.runtime.recall_weights import is_weighted_sum
from toyformer.stores.runtime.references import RecurrentReference, as_state_tuple
from toyformer.stores.runtime.tensors import at_least_float32


def _no_decay_parameter(start: Tensor) -> nn.Parameter:
    """Mark a parameter as Mamba does, since weight decay would pull a decay or rate to one half."""
    parameter = nn.Parameter(start)
    vars(parameter)["_no_weight_decay"] = True
    return parameter


def _own_copy(tensor: Tensor) -> Tensor:
    """Return a copy in which every entry has its own memory, as an optimiser needs."""
    return tensor.detach().clone(memory_format=torch.contiguous_format)


class LearnedTensor(nn.Module):
    """A learned tensor, kept as its log if it must stay positive or its logit if a fraction."""

    def __init__(self, start: Option, fraction: bool = False, positive: bool = True) -> None:
        super().__init__()
        self.fraction, self.positive = fraction, positive
        raw = start / (1 - start) if fraction else start
        if fraction or positive:
            raw = raw.log() if isinstance(raw, Tensor) else math.log(raw)
        self.raw = _no_decay_parameter(_own_copy(torch.as_tensor(raw)))

    def forward(self) -> Tensor:
        raw = at_least_float32(self.raw)  # In bfloat16, a rate of 0.999 would round to 1.
        if self.fraction:
            return raw.sigmoid()
        return raw.exp() if self.positive else raw


class Scalar(LearnedTensor):
    """A single learned number, which is one of the `high_lr_parameters`."""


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


def _random_start_as_buffers(backend: Backend, dim: int, value_dim: int) -> nn.Module | None:
    """Return the draw of a `start` that is random, since a compiled layer could not repeat it."""
    with torch.random.fork_rng(devices=[]):
        rng_state = torch.get_rng_state()
        backend.store.start(dim, value_dim)
        if torch.equal(rng_state, torch.get_rng_state()):
            return None
    buffers = nn.Module()
    for index, part in enumerate(backend.start(dim, value_dim)):
        # The draw has a fixed seed, so a state dict need not hold it.
        buffers.register_buffer(str(index), _own_copy(part), persistent=False)
    return buffers


class LearnedStore(nn.Module):
    """A store, with a parameter for each option that it can learn and the user left unset."""

    def __init__(self, store: Store, dim: int, value_dim: int, in_context: bool) -> None:
        super().__init__()
        for name, value in vars(store).items():
            if isinstance(value, nn.Parameter | nn.Module):
                raise InputError(
                    f"{type(store).__name__}.{name} would never be trained, as a store holds no "
                    "parameters: write the layer as an nn.Module, for --config causal"
                )
        self.base = store
        self.sizes = dim, value_dim
        self.in_context = in_context
        self.options = nn.ModuleDict()
        for name, option in options_to_learn(store).items():
            start = option.initial_value(dim, value_dim, in_context)
            kind = LearnedTensor if isinstance(start, Tensor) and start.ndim else Scalar
            self.options[name] = kind(start, option.fraction, option.positive)
        self.start: nn.ParameterList | None = None
        self.random_start: nn.Module | None = None
        if isinstance(store, RecurrentStore) and store.learns_start:
            parts = as_state_tuple(self.with_learned_options().start(dim, value_dim))
            self.start = nn.ParameterList(map(_own_copy, parts))
        elif not self.options and type(backend := backend_for(store)) is RecurrentReference:
            self.random_start = _random_start_as_buffers(backend, dim, value_dim)

    def forward(self) -> Store:
        """Return the store with the learned options and initial state filled in."""
        store: Store = self.with_learned_options()
        if self.start is None and self.random_start is None:
            return store
        start = tuple(self.random_start.buffers() if self.random_start else self.start or ())
        store = copy.copy(store)
        object.__setattr__(store, "start", lambda *sizes: start)
        return store

    def with_learned_options(self) -> Any:
        return self.base.with_options(**{name: value() for name, value in self.options.items()})

    def has_weights(self) -> bool:
        """Return whether a recall is a weighted sum of the values, with nothing added to it."""
        has_extra_values = any(is_extra_value(self.base, name) for name in self.base.token_inputs)
        if self.start is not None or (self.in_context and has_extra_values):
            return False
        like = at_least_float32(next(self.parameters(), torch.zeros(())))
        return is_weighted_sum(self(), *self.sizes, like)

    def values(self) -> dict[str, Option]:
        """Return the current value of each learned option, as a number or a tensor on the CPU."""
        values = {name: option().detach().cpu() for name, option in self.options.items()}
        return {name: x if x.ndim else x.item() for name, x in values.items()}

    def extra_repr(self) -> str:
        return repr(self.base)
