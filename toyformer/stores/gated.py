"""Stores that weigh each memory by a function, the gate, of its key's similarity to the query."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores import blocks
from toyformer.stores.base import Store
from toyformer.stores.shapes import Keys, Queries, Recalled, Values, Weights, batch_shape

_SHORTCUTS = (
    "gate_in_place",
    "gate_with_backward",
    "_log_gate",
    "_recall",
    "weights",
    "state_size",
)


@dataclass(frozen=True)
class GatedStore(Store):
    """recall(x) = Σ gate(kᵢ·x) vᵢ. A subclass writes `gate` alone.

    >>> class Cube(GatedStore):
    ...     def gate(self, similarity):
    ...         return similarity**3
    >>> round(Cube().capacity(16))
    385
    """

    def __init_subclass__(cls) -> None:
        """A parent's shortcuts hold for the parent's gate, so a new gate does not inherit them."""
        owner = next(parent for parent in cls.__mro__ if "gate" in vars(parent))
        for name in _SHORTCUTS:
            if any(vars(older).get(name) is getattr(cls, name) for older in _after(owner, cls)):
                setattr(cls, name, getattr(GatedStore, name))

    def gate(self, similarity: Weights) -> Weights:
        """A memory's weight. It must be elementwise, and depend on nothing but the options."""
        raise InputError(f"{type(self).__name__} must define gate(self, similarity)")

    def weights(self, queries: Queries, keys: Keys, *, causal: bool = False) -> Weights:
        """The definition. `recall` gives `weights @ values` without holding all the weights."""
        batch_shape(queries, keys, keys, None, causal)
        weights = self.at(keys.shape[-1], keys.shape[-2]).gate(queries @ keys.mT)
        return weights.tril() if causal else weights

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        if strength is not None:
            values = strength * values
        if blocks.fits_one_block(queries, keys):
            return self.weights(queries, keys, causal=causal).to(values.dtype) @ values
        store = self.at(keys.shape[-1], keys.shape[-2])
        learned = {name: x for name, x in vars(store).items() if _needs_gradient(x)}
        return blocks.recall_in_blocks(store, queries, keys, values, causal, learned)

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        return memories * (dim + value_dim)

    def at(self, dim: int, memories: float) -> "GatedStore":
        return self

    def gate_in_place(self, similarity: Weights) -> Weights:
        """`gate`, where no gradient is wanted and `similarity` may be overwritten."""
        return self.gate(similarity).to(similarity.dtype)

    def gate_with_backward(
        self, similarity: Weights, learned: list[Tensor]
    ) -> tuple[Weights, Callable[[Weights], tuple[Tensor, ...]]]:
        """The weights, and a map from their gradient to those of `similarity` and `learned`."""
        inputs = [similarity.requires_grad_(), *learned]
        with torch.enable_grad():
            weights = self.gate(similarity.clone()).to(similarity.dtype)

        def backward(gradient: Weights) -> tuple[Tensor, ...]:
            if not weights.requires_grad:  # a step function, say
                return tuple(torch.zeros_like(x) for x in inputs)
            return torch.autograd.grad(weights, inputs, gradient, materialize_grads=True)

        return weights.detach(), backward

    def _log_gate(self, similarity: Tensor) -> Tensor:
        return self.gate(similarity.clone()).double().abs().log()

    def _predicted_isr(
        self, memories: float, dim: int, similarity: float, mean_share: float
    ) -> float:
        """ISR² = ((M − 1) E[σ(s)²] + (M − 1)(M − 2) ρ E[σ(s)]²) / σ(c)², for a gate σ."""
        others = memories - 1
        if others == 0:
            return 0.0
        cosines, log_chance = _random_cosines(dim)
        # In logarithms, because an exponential gate overflows even float64.
        log_signal = self._log_gate(torch.tensor([[similarity]], dtype=torch.float64))
        if log_signal == -math.inf:
            return math.inf
        log_weight = self._log_gate(cosines) - log_signal
        squared = others * (2 * log_weight + log_chance).exp().sum()
        if mean_share and others > 1:
            sign = torch.where(self.gate(cosines.clone()) < 0, -1, 1)
            mean = (sign * (log_weight + log_chance).exp()).sum()
            squared += others * (others - 1) * mean_share * mean**2
        return float(squared.sqrt())


def _after(owner: type, cls: type) -> list[type]:
    """The built-in parents of `cls` that were written without knowing `owner`."""
    later = cls.__mro__[cls.__mro__.index(owner) + 1 :]
    return [parent for parent in later if parent.__module__.startswith(__package__)]


def _needs_gradient(option: object) -> bool:
    return isinstance(option, Tensor) and option.requires_grad


@functools.lru_cache(maxsize=32)
def _random_cosines(dim: int, nodes: int = 2**14) -> tuple[Tensor, Tensor]:
    """Quadrature for the cosine of two random unit vectors: its nodes, and their log chances.

    The angle has density ∝ sin^(d − 2), which unlike the cosine's is smooth at both ends.
    """
    if dim == 1:
        cosines = torch.tensor([[-1.0, 1.0]], dtype=torch.float64)
        return cosines, torch.full_like(cosines, math.log(0.5))
    angles = (torch.arange(nodes, dtype=torch.float64)[None] + 0.5) * math.pi / nodes
    return angles.cos(), ((dim - 2) * angles.sin().log()).log_softmax(-1)
