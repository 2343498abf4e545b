"""How a rule is run on whole sequences: every form has `start`, `write`, `read` and `scan`.

The forms here and in loop.py follow a rule to the letter. Those in `kernels/` are quicker.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any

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
    to_like,
)
from toyformer.support.containers import distinct
from toyformer.support.limits import require_memory


class Backend:
    """Its tensors have one batch dimension. Unless a form knows better, its state is a list:
    the keys, the values, and each input, which has no rows until it is used.
    """

    normalises = False
    """Whether a recall is a sum of gated values that is divided by the sum of the gates."""

    def __init__(self, store: Any) -> None:
        self.store = store
        self.name = type(store).__name__

    @staticmethod
    def gate_in_place(store: Any, similarity: Weights) -> Weights:
        """Return `store.gate(similarity)`. A kernel may overwrite the input and give no gradient."""
        weights: Weights = store.gate(similarity)
        return weights.to(similarity.dtype)

    def start(self, dim: int, value_dim: int) -> State:
        """The state before any write, with no batch dimension."""
        names = self.cached_input_names()
        widths = [dim if checks.is_per_channel(self.store, name) else 1 for name in names]
        return tuple(torch.zeros(0, width) for width in (dim, value_dim, *widths))

    def write(self, state: State, memories: Memories) -> State:
        """A new state that holds these memories too. Where an input is missing, it is 1."""
        earlier = state[0].shape[-2]
        additions = (
            memories.keys,
            memories.values,
            *map(memories.inputs.get, self.cached_input_names()),
        )
        longer = []
        for old, new in zip(state, additions, strict=True):
            if new is not None:
                old = pad(old, (0, 0, 0, earlier), value=1) if old.shape[-2] < earlier else old
                old = torch.cat([old, new], -2)
            elif old.shape[-2]:
                old = pad(old, (0, 0, 0, memories.length), value=1)
            longer.append(old)
        return tuple(longer)

    def read(self, state: State, queries: Queries) -> Recalled:
        """Recall among all that a state holds."""
        return self.recall(queries, self.memories_in(state))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        """Causal recall of a sequence that follows what a state holds."""
        whole = self.memories_in(Backend.write(self, state, memories))
        return self.recall(queries, whole._replace(causal_queries=memories.length))

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        """Recall among these memories alone."""
        raise InputError(f"{self.name} must define recall(queries, keys, values)")

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        """If the values are the identity matrix, what is recalled is the weights."""
        keys, count = memories.keys, memories.length
        require_memory(3 * count**2, f"weighing {count:,} memories", "use fewer")
        identity = torch.eye(count, dtype=keys.dtype, device=keys.device)
        return self.recall(queries, memories._replace(values=identity.expand(*keys.shape[:-1], -1)))

    def size(self, memories: int, dim: int, value_dim: int) -> float:
        """The numbers in a state."""
        return math.nan

    def require_inputs(self, names: Collection[str]) -> None:
        """Refuse keywords of `recall` that the rule has no use for."""
        if names:
            self.require_keywords("gate", set(names) - {"causal", "strength", "keep"})

    def require_keywords(self, method: str, keywords: Iterable[str]) -> None:
        for keyword in keywords:
            if not checks.accepts_keyword(type(self.store), method, keyword):
                raise InputError(
                    f"{self.name}.{method} must take the keyword {keyword} to be used in this way"
                )

    def internal_batch_shape(self, batch: torch.Size) -> tuple[int, ...]:
        """The batch dimensions that this form works with, in the place of the caller's."""
        return (math.prod(batch),)

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        """With the store's own keep, if none is given."""
        usual = {}
        for name, number in self.store.default_inputs(keys.shape[-1]).items():
            if name not in inputs:
                ones = torch.ones_like(keys[..., :1])
                row = to_like(torch.as_tensor(number, dtype=torch.float64), keys)
                # A memory that is left out does not age the others.
                usual[name] = torch.where(inputs.get("strength", ones) > 0, row, ones)
        return inputs | usual

    def memories_in(self, state: State) -> Memories:
        keys, values, *columns = state
        inputs = dict(zip(self.cached_input_names(), columns, strict=False))
        return Memories(keys, values, {name: x for name, x in inputs.items() if x.shape[-2]})

    def cached_input_names(self) -> list[str]:
        """The inputs that the state has a column for."""
        return distinct(["strength", "keep", *self.store.token_inputs])


class CustomRecallBackend(Backend):
    """A user's `recall`. It is given the caller's batch dimensions, and the keywords in use."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        keywords: dict[str, Any] = checks.inputs_as_keywords(self.store, memories.inputs)
        earlier = 0
        if memories.causal_queries:
            # Causal recall needs a query for every memory. The earlier keys stand in for theirs.
            earlier, keywords["causal"] = memories.length - memories.causal_queries, True
            queries = torch.cat([memories.keys[..., :earlier, :], queries], -2)
        try:
            recalled = self.store.recall(queries, memories.keys, memories.values, **keywords)
        except TypeError:
            self.require_inputs(keywords)
            raise
        shape = (*queries.shape[:-1], memories.values.shape[-1])
        if not isinstance(recalled, Tensor) or recalled.shape != shape:
            raise InputError(f"{self.name}.recall must return (..., queries, value_dim)")
        return recalled[..., earlier:, :]

    def require_inputs(self, names: Collection[str]) -> None:
        self.require_keywords("recall", names)

    def internal_batch_shape(self, batch: torch.Size) -> tuple[int, ...]:
        return batch

    def with_default_inputs(self, keys: Keys, inputs: TokenInputs) -> TokenInputs:
        return inputs
