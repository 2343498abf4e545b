"""The interface of a backend, which runs a store's rule on whole batches of sequences.

The backends in references.py call the rule's own code. Those in `kernels/` are faster.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.errors import InputError
from toyformer.stores.runtime import checks
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import (
    Keys,
    Queries,
    Recalled,
    State,
    TokenInputs,
    Weights,
    at_least_float32,
    to_like,
)
from toyformer.support.containers import deduplicate
from toyformer.support.limits import require_memory


class Backend:
    """The base class of all backends, whose tensors have exactly one batch dimension.

    By default the state is a KV cache: the keys, the values, and a tensor for each input, which has
    no rows until that input is first used.
    """

    normalises = False
    """Whether a recall is a sum of gated values that is divided by the sum of the gates."""

    def __init__(self, store: Any) -> None:
        self.store = store
        self.name = type(store).__name__

    def with_bare_tensors(self, dim: int, value_dim: int, like: Tensor) -> Self:
        """Return the backend of the store once its learned options have their bare tensors."""
        if not self.store.builtin_tensor_options:
            return self
        return type(self)(self.store.with_bare_tensors(dim, value_dim, at_least_float32(like)))

    @staticmethod
    def gate_in_place(store: Any, similarity: Weights) -> Weights:
        """Return `store.gate(similarity)`. A kernel may overwrite `similarity` to do so."""
        weights: Weights = store.gate(similarity)
        return weights.to(similarity.dtype)

    def start(self, dim: int, value_dim: int) -> State:
        """Return the initial state, with no batch dimension."""
        names = self.cached_input_names()
        widths = [checks.input_width(self.store, name, dim, value_dim) for name in names]
        return tuple(torch.zeros(0, width) for width in (dim, value_dim, *widths))

    def write(self, state: State, memories: Memories) -> State:
        """Return a new state that also holds these memories."""
        keys, values, *cached_inputs = state
        past_length = keys.shape[-2]
        new_state = [torch.cat([keys, memories.keys], -2), torch.cat([values, memories.values], -2)]
        for name, old in zip(self.cached_input_names(), cached_inputs, strict=True):
            if (new := memories.inputs.get(name)) is not None:
                if old.shape[-2] < past_length:
                    old = self._pad_input(name, old, past_length)
                old = torch.cat([old, new], -2)
            elif old.shape[-2]:
                old = self._pad_input(name, old, memories.length)
            new_state.append(old)
        return tuple(new_state)

    def _pad_input(self, name: str, rows: Tensor, count: int) -> Tensor:
        """Add rows for memories that lack this input: 1 for a gate, 0 for an extra key or value."""
        return pad(rows, (0, 0, 0, count), value=0 if checks.is_extra(self.store, name) else 1)

    def read(self, state: State, queries: Queries) -> Recalled:
        """Return what the queries recall from a state."""
        return self.recall(queries, self.memories_in(state))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        """Return the causal recall of a sequence that continues from a state."""
        all_memories = self.memories_in(Backend.write(self, state, memories))
        return self.recall(queries, all_memories._replace(causal_queries=memories.length))

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        """Return what the queries recall from these memories alone."""
        raise InputError(f"{self.name} must define recall(queries, keys, values)")

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        """Return each memory's weight, by recalling with the identity matrix as the values."""
        keys, count = memories.keys, memories.length
        require_memory(3 * count**2, f"weighing {count:,} memories", "use fewer")
        identity = torch.eye(count, dtype=keys.dtype, device=keys.device)
        return self.recall(queries, memories._replace(values=identity.expand(*keys.shape[:-1], -1)))

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """Return how many numbers the state holds, or NaN if that is unknown."""
        return math.nan

    def require_inputs(self, names: Collection[str]) -> None:
        """Raise an InputError if the rule does not accept one of these keywords of `recall`."""
        if names:
            self.require_keywords("gate", set(names) - {"causal", "strength", "keep"})

    def require_keywords(self, method: str, keywords: Iterable[str]) -> None:
        for keyword in keywords:
            if not checks.accepts_keyword(type(self.store), method, keyword):
                raise InputError(
                    f"{self.name}.{method} must take the keyword {keyword} to be used in this way"
                )

    def internal_batch_shape(self, batch: torch.Size) -> tuple[int, ...]:
        """Return the batch shape that this backend uses in place of the caller's."""
        return (math.prod(batch),)

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        """Return the inputs with the store's default decay added, if the caller gave none."""
        defaults = {}
        for name, number in self.store.default_inputs(keys.shape[-1]).items():
            if name not in inputs:
                ones = torch.ones_like(keys[..., :1])
                row = to_like(torch.as_tensor(number, dtype=torch.float64), keys)
                # A memory with a write strength of 0 does not decay the others.
                defaults[name] = torch.where(inputs.get("strength", ones) > 0, row, ones)
        return inputs | defaults

    def is_padding(self, memories: Memories) -> Tensor:
        """Return True for memories with a write strength of 0 and all their other gates at 1."""
        idle = [
            x == (0 if name == "strength" else 1)
            for name, x in memories.inputs.items()
            if not checks.is_extra(self.store, name)
        ]
        return torch.cat(idle, -1).all(-1)

    def memories_in(self, state: State) -> Memories:
        """Return the memories that a KV cache holds."""
        keys, values, *cached_inputs = state
        inputs = dict(zip(self.cached_input_names(), cached_inputs, strict=False))
        return Memories(keys, values, {name: x for name, x in inputs.items() if x.shape[-2]})

    def cached_input_names(self) -> list[str]:
        """Return the names of the inputs that the state has a tensor for."""
        return deduplicate(["strength", "keep", *self.store.token_inputs])


class CustomRecallBackend(Backend):
    """Calls a user's own `recall`, with the caller's batch dimensions and the keywords in use."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        past_length = memories.length - memories.causal_queries
        if not (memories.causal_queries and past_length):
            return self._call_rule(queries, memories)
        # Causal recall needs a query for every memory. The earlier keys stand in for theirs.
        queries = torch.cat([memories.keys[..., :past_length, :], queries], -2)
        if memories.strength is None:
            return self._call_rule(queries, memories)[..., past_length:, :]
        # Earlier padding moves to the end. At the start its stand-ins would see no memory, and a
        # rule that divides by the sum of its weights would put NaN in the gradients.
        is_earlier = torch.arange(memories.length, device=queries.device) < past_length
        order = (self.is_padding(memories) & is_earlier).int().argsort(stable=True)[..., None]
        queries, keys, values = (
            x.take_along_dim(order, -2) for x in (queries, memories.keys, memories.values)
        )
        inputs = {name: x.take_along_dim(order, -2) for name, x in memories.inputs.items()}
        recalled = self._call_rule(
            queries, memories._replace(keys=keys, values=values, inputs=inputs)
        )
        return recalled.take_along_dim(order.argsort(-2), -2)[..., past_length:, :]

    def _call_rule(self, queries: Queries, memories: Memories) -> Recalled:
        keywords: dict[str, Any] = checks.inputs_as_keywords(self.store, memories.inputs)
        if memories.causal_queries:
            keywords["causal"] = True
        try:
            recalled = self.store.recall(queries, memories.keys, memories.values, **keywords)
        except TypeError:
            self.require_inputs(keywords)
            checks.require_defaults(self.store, "recall", keywords)
            raise
        shape = (*queries.shape[:-1], memories.values.shape[-1])
        if not isinstance(recalled, Tensor) or recalled.shape != shape:
            raise InputError(f"{self.name}.recall must return (..., queries, value_dim)")
        return recalled

    def require_inputs(self, names: Collection[str]) -> None:
        self.require_keywords("recall", names)

    def internal_batch_shape(self, batch: torch.Size) -> tuple[int, ...]:
        return batch

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        return inputs
