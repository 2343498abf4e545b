"""Reference implementations: backends that compute a recall by calling the rule's own code."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import torch
from torch import Tensor

from toyformer.errors import InputError, one_line_message
from toyformer.stores.runtime import checks
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.introspection import defining_class
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Key, Queries, Recalled, State, Value, Weights, to_like
from toyformer.support.randomness import seeded_global_rng

R = TypeVar("R")
Token = dict[str, Tensor]
"""One token's key, value, inputs and perhaps its query and mask, or those of a whole sequence."""


class WeightedSumReference(Backend):
    """Runs a list store by calling its `weigh` and taking the weighted sum of the values."""

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        # A subclass of `softmax` that brings a new gate is weighed by that gate alone.
        weigh = vars(defining_class(self.store)).get("weigh", type(self.store).weigh_by_gate)
        weights: Weights = weigh(self.store, queries, memories)
        return weights.to(queries.dtype)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        return self.weights(queries, memories) @ memories.values

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        inputs = self.store.default_inputs(dim).keys() & self.cached_input_names()
        return memories * (dim + value_dim + len(inputs))


class RecurrentReference(Backend):
    """Runs any `RecurrentStore` with a loop over the tokens, under `torch.vmap` for the batch."""

    def start(self, dim: int, value_dim: int) -> State:
        """Return the rule's initial state. If that is random, every call gets the same draw."""
        is_built_in = type(self) is not RecurrentReference  # Kernels' rules start from zeros.
        if is_built_in or torch.compiler.is_compiling():
            return as_state_tuple(self.store.start(dim, value_dim))
        with seeded_global_rng("start"):
            return as_state_tuple(self.store.start(dim, value_dim))

    def write(self, state: State, memories: Memories) -> State:
        return self._run_batch(state, memories, None)[0]

    def read(self, state: State, queries: Queries) -> Recalled:
        read_all = torch.vmap(self._read_one, in_dims=(None, 0))
        return self._vmap(read_all, state, queries)

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        return torch.stack(self._run_batch(state, memories, queries)[1], 1)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        start = self.start(memories.dim, memories.values.shape[-1])
        state = tuple(to_like(part, queries).expand(len(queries), *part.shape) for part in start)
        if memories.causal_queries:
            return self.scan(state, queries, memories)
        return self.read(self.write(state, memories), queries)

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        with torch.device("meta"):  # The real state may be too large to allocate.
            backend = self.with_bare_tensors(dim, value_dim, torch.empty(0))
            return sum(part.numel() for part in backend.start(dim, value_dim))

    def require_inputs(self, names: Collection[str]) -> None:
        if not hasattr(self.store, "write"):
            raise InputError(f"{self.name} must define write(self, state, key, value)")
        self.require_keywords("write", set(names) - {"causal", "strength"})

    def _run_batch(
        self, state: State, memories: Memories, queries: Queries | None
    ) -> tuple[State, list[Tensor]]:
        """Return the final state and, given queries, what each recalls after its own write."""
        tokens = checks.inputs_as_keywords(self.store, memories.inputs)
        tokens |= {"key": memories.keys, "value": memories.values}
        if memories.strength is not None:
            tokens["is_masked"] = self.is_padding(memories)
        if queries is not None:
            tokens["query"] = queries
        try:
            return self._vmap(self._run_sequence, state, tokens)
        except TypeError:
            checks.require_defaults(self.store, "write", tokens)
            raise

    def _run_sequence(self, state: State, tokens: Token) -> tuple[State, list[Value]]:
        takes_strength = checks.accepts_keyword(type(self.store), "write", "strength")
        recalled = []
        for row in zip(*tokens.values(), strict=True):
            token = dict(zip(tokens, row, strict=True))
            query = token.pop("query", None)
            state = self._write_one(state, token, takes_strength)
            if query is not None:
                recalled.append(self._read_one(state, query))
        return state, recalled

    def _write_one(self, old: State, token: Token, takes_strength: bool) -> State:
        key, value = token.pop("key"), token.pop("value")
        is_masked = token.pop("is_masked", None)
        if is_masked is not None:
            # Padding's write is discarded, but a division by its strength would spoil gradients.
            token["strength"] = token["strength"] + is_masked
        strength = None if takes_strength else token.pop("strength", None)
        copy = tuple(part.clone() for part in old)  # A rule may update W in place.
        new = as_state_tuple(self.store.write(_unwrap_state(copy), key, value, **token))
        before, after = ([checks.describe_shape(part) for part in state] for state in (old, new))
        if after != before:
            raise InputError(
                f"{self.name}.write must return a state of the shape that it is "
                f"given, {' and '.join(before)}, not {' and '.join(after)}"
            )
        if strength is not None:
            new = tuple(a + strength * (b - a) for a, b in zip(old, new, strict=True))
        if is_masked is not None:
            new = tuple(a.where(is_masked, b) for a, b in zip(old, new, strict=True))
        return new

    def _read_one(self, state: State, query: Key) -> Value:
        recalled: Value = self.store.read(_unwrap_state(state), query)
        return recalled

    def _vmap(self, function: Callable[..., R], *arguments: Any) -> R:
        try:
            return torch.vmap(function)(*arguments)
        except RuntimeError as error:
            if "saved tensor hooks" in str(error):
                raise InputError(
                    f"the rule of {self.name} takes a gradient with torch.func, which PyTorch does "
                    "not allow under saved tensor hooks: pass use_reentrant=True to checkpoint"
                ) from error
            raise InputError(
                f"the rule of {self.name} cannot be run on a batch, by "
                f"torch.vmap: {one_line_message(error)}"
            ) from error


def as_state_tuple(state: Any) -> State:
    """Return a rule's state as a tuple, even if it is a single tensor."""
    return tuple(state) if isinstance(state, tuple | list) else (state,)


def _unwrap_state(parts: State) -> Any:
    return parts[0] if len(parts) == 1 else parts
