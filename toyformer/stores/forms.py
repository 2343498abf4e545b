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
from toyformer.stores import checks
from toyformer.stores.base import author_of
from toyformer.stores.gated import GatedStore
from toyformer.stores.memories import Memories
from toyformer.stores.tensors import Inputs, Keys, Queries, Recalled, State, Weights, moved
from toyformer.support.containers import distinct
from toyformer.support.limits import require_memory


class Form:
    """Its tensors have one batch dimension. Unless a form knows better, its state is a list:
    the keys, the values, and each input, which has no rows until it is used.
    """

    def __init__(self, store: Any) -> None:
        self.store = store
        self.name = type(store).__name__

    def start(self, dim: int, value_dim: int) -> State:
        """The state before any write, with no batch dimension."""
        names = self.listed_inputs()
        widths = [dim if checks.is_per_channel(self.store, name) else 1 for name in names]
        return tuple(torch.zeros(0, width) for width in (dim, value_dim, *widths))

    def write(self, state: State, memories: Memories) -> State:
        """A new state that holds these memories too. Where an input is missing, it is 1."""
        earlier = state[0].shape[-2]
        additions = memories.keys, memories.values, *map(memories.inputs.get, self.listed_inputs())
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
        return self.recall(queries, self.kept_in(state))

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        """Causal recall of a sequence that follows what a state holds."""
        whole = self.kept_in(Form.write(self, state, memories))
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
        self.require_keywords("gate", set(names) - {"causal", "strength", "keep"})

    def require_keywords(self, method: str, keywords: Iterable[str]) -> None:
        for keyword in keywords:
            if not checks.takes(type(self.store), method, keyword):
                raise InputError(
                    f"{self.name}.{method} must take the keyword {keyword} to be used in this way"
                )

    def inner_batch(self, batch: torch.Size) -> tuple[int, ...]:
        """The batch dimensions that this form works with, in the place of the caller's."""
        return (math.prod(batch),)

    def with_usual_inputs(self, keys: Keys, inputs: Inputs) -> Inputs:
        """With the store's own keep, if none is given."""
        usual = {}
        for name, number in self.store.usual_inputs(keys.shape[-1]).items():
            if name not in inputs:
                ones = torch.ones_like(keys[..., :1])
                row = moved(torch.as_tensor(number, dtype=torch.float64), keys)
                # A memory that is left out does not age the others.
                usual[name] = torch.where(inputs.get("strength", ones) > 0, row, ones)
        return inputs | usual

    def kept_in(self, state: State) -> Memories:
        keys, values, *columns = state
        inputs = dict(zip(self.listed_inputs(), columns, strict=False))
        return Memories(keys, values, {name: x for name, x in inputs.items() if x.shape[-2]})

    def listed_inputs(self) -> list[str]:
        """The inputs that the state has a column for."""
        return distinct(["strength", "keep", *self.store.token_inputs])


class ByWeights(Form):
    """A list store: `weigh`, then the weighted sum of the values."""

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        # A subclass of `softmax` that brings a new gate is weighed by that gate alone.
        weigh = author_of(self.store).__dict__.get("weigh", GatedStore.weigh)
        weights: Weights = weigh(self.store, queries, memories)
        return weights.to(queries.dtype)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        return self.weights(queries, memories) @ memories.values

    def size(self, memories: int, dim: int, value_dim: int) -> float:
        inputs = self.store.usual_inputs(dim).keys() & self.listed_inputs()
        return memories * (dim + value_dim + len(inputs))


class ByOwnRecall(Form):
    """A user's `recall`. It is given the caller's batch dimensions, and the keywords in use."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        keywords: dict[str, Any] = checks.as_passed(self.store, memories.inputs)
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

    def inner_batch(self, batch: torch.Size) -> tuple[int, ...]:
        return batch

    def with_usual_inputs(self, keys: Keys, inputs: Inputs) -> Inputs:
        return inputs
