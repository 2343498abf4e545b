"""Stores that weigh each memory by a function, the gate, of its key's similarity to the query."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores import blocks, fading
from toyformer.stores.batched import BatchedStore
from toyformer.stores.predictions import Setting, geometric_sum
from toyformer.stores.shapes import Memories, Queries, Recalled, Weights
from toyformer.stores.states import State, StateShapes, appended

_SHORTCUTS = (
    *("gate_in_place", "gate_with_backward", "_log_gate", "_predicted_isr", "_weights", "_recall"),
    *("state_size", "_state_shapes", "_write", "_read", "_continue"),
)


@dataclass(frozen=True)
class GatedStore(BatchedStore):
    """recall(x) = Σ gate(kᵢ·x) vᵢ. A subclass writes `gate` alone.

    >>> class Cube(GatedStore):
    ...     def gate(self, similarity):
    ...         return similarity**3
    >>> round(Cube().capacity(16))
    385
    """

    def gate(self, similarity: Weights) -> Weights:
        """A memory's weight. It must be elementwise, and depend on nothing but the options."""
        raise InputError(f"{type(self).__name__} must define gate(self, similarity)")

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        """The definition. `_recall` gives `weights @ values` without holding all the weights."""
        (_, asked, dim), count = queries.shape, memories.count
        weights = self.at(dim, count).gate(queries @ memories.keys.mT).to(queries.dtype)
        if memories.strength is not None:
            weights = weights * memories.strength.mT
        if memories.keep is not None:
            weights = weights * fading.log_fades(memories.keep, asked, causal).exp()
        return weights.tril(count - asked) if causal else weights

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        if causal and memories.keep is not None:
            return blocks.recall_by_rows(self, queries, memories, causal)
        plain = Memories(memories.keys, fading.as_written(memories))
        return blocks.recall_by_tiles(
            self.at(queries.shape[-1], plain.count), queries, plain, causal
        )

    @property
    def sums_over_memories(self) -> bool:
        return not self.forgets and type(self).recall is BatchedStore.recall

    def at(self, dim: int, memories: float) -> "GatedStore":
        return self

    # The state is the keys and the values, with strength and fade multiplied into the values.

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        return memories * (dim + value_dim)

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(None, dim), (None, value_dim)]

    def _write(self, state: State, memories: Memories) -> State:
        older = state[0], fading.faded_by_all(state[1], memories.keep)
        return appended(older, memories.keys, fading.as_written(memories))

    def _read(self, state: State, queries: Queries) -> Recalled:
        return self._recall(queries, Memories(state[0], state[1]), False)

    def _continue(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        earlier = self._read(state, queries)
        if memories.keep is not None:
            earlier = earlier * fading.safe_log(memories.keep).cumsum(-2).exp()
        return earlier + self._recall(queries, memories, True)

    # Predictions

    def _predicted_isr(self, setting: Setting) -> float:
        """ISR² = (A E[σ(s)²] + B ρ E[σ(s)]²) / σ(c)², for a gate σ.

        With no fading, A = M − 1 counts the other memories and B = (M − 1)(M − 2) their pairs.
        """
        keep, count, age = self._own_keep(setting.dim), setting.memories, setting.age
        if keep is None:
            return self._gate_law(setting, count - 1, (count - 1) * (count - 2))
        total, squares = float(geometric_sum(keep, count)), float(geometric_sum(keep**2, count))
        if age is None:
            return self._gate_law(setting, count - 1, (count - 2) * (total**2 / squares - 1))
        if (fade := keep**age) < 1e-100:
            return math.inf
        others = squares / fade**2 - 1
        return self._gate_law(setting, others, (total / fade - 1) ** 2 - others)

    def _gate_law(
        self, setting: Setting, others: float, pairs: float, log_share: Tensor | float = 0.0
    ) -> float:
        """`log_share` is the log of the chance that a memory at each cosine is weighed at all."""
        cosines, log_chance = setting.cosines()
        if others <= 0:
            return 0.0
        # In logarithms, because an exponential gate overflows even float64.
        log_signal = self._log_gate(torch.tensor([[setting.similarity]], dtype=torch.float64))
        if log_signal == -math.inf:
            return math.inf
        log_weight, log_chance = self._log_gate(cosines) - log_signal, log_chance + log_share
        squared = others * (2 * log_weight + log_chance).exp().sum()
        if setting.mean_share and pairs > 0:
            sign = torch.where(self.gate(cosines.clone()) < 0, -1, 1)
            mean = (sign * (log_weight + log_chance).exp()).sum()
            squared += pairs * setting.mean_share * mean**2
        return float(squared.sqrt())

    # Shortcuts, which a built-in store may replace with quicker forms of its own gate.

    def _log_gate(self, similarity: Tensor) -> Tensor:
        return self.gate(similarity.clone()).double().abs().log()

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

    def __init_subclass__(cls) -> None:
        """A built-in's shortcuts hold for its own gate, so a new gate does not inherit them."""
        super().__init_subclass__()
        newer = cls.__mro__[: cls.__mro__.index(_owner(cls, "gate")) + 1]
        for name in _SHORTCUTS:
            owner = _owner(cls, name)
            built_in = owner.__module__.startswith(__package__)
            if built_in and owner not in (*newer, *GatedStore.__mro__):
                setattr(cls, name, getattr(GatedStore, name))


def _owner(cls: type, name: str) -> type:
    return next(parent for parent in cls.__mro__ if name in vars(parent))
