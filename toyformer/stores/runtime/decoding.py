"""The state that a store carries from one call to the next, as a KV cache is carried."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from toyformer.stores.runtime import checks
from toyformer.stores.runtime.batching import BatchLayout
from toyformer.stores.runtime.dispatch import backend_for
from toyformer.stores.runtime.tensors import (
    Keys,
    Queries,
    Recalled,
    State,
    TokenInputs,
    Values,
    at_least_float32,
    to_like,
)

if TYPE_CHECKING:
    from toyformer.stores.base import Store


class DecodingState(BatchLayout):
    """A store's state in its backend's layout, which can be written to and read step by step."""

    def __init__(
        self,
        store: Store,
        batch: torch.Size,
        keys: Keys,
        values: Values,
        state: Any = None,
        may_read_values: bool = False,
    ) -> None:
        """Continue from `state`, or start empty if it is None.

        `keys` and `values` supply only the shapes and dtype.
        """
        dim, value_dim = keys.shape[-1], values.shape[-1]
        backend = backend_for(store).with_bare_tensors(dim, value_dim, values)
        super().__init__(backend, batch, values, may_read_values)
        start = backend.start(dim, value_dim)
        if state is None:
            state = [to_like(part, self.like).expand(*batch, *part.shape) for part in start]
        else:
            checks.require_state(state, start, batch)
        self.parts = _reshape_batch(map(at_least_float32, state), batch, self.internal_batch)
        self.like = self.parts[0]

    def state(self) -> State:
        """Return the state with the caller's batch dimensions."""
        return _reshape_batch(self.parts, self.internal_batch, self.batch)

    def write(self, keys: Keys, values: Values, inputs: TokenInputs) -> None:
        with self.without_autocast():
            self.parts = self.backend.write(
                self.parts, self.make_memories(keys, values, inputs, False)
            )
        self.like = self.parts[0]

    def read(self, queries: Queries) -> Recalled:
        """Return what the queries recall. Their batch must broadcast to the state's."""
        with self.without_autocast():
            recalled = self.backend.read(self.parts, self.flatten_batch(queries))
        return to_like(recalled, queries).reshape(*self.batch, *recalled.shape[-2:])

    def scan(self, queries: Queries, keys: Keys, values: Values, inputs: TokenInputs) -> Recalled:
        """Write each memory in turn, and answer its query just after the write."""
        if keys.shape[-2] == 1:
            self.write(keys, values, inputs)
            return self.read(queries)
        recalled = self.preview(queries, keys, values, inputs)
        self.write(keys, values, inputs)
        return recalled

    def preview(
        self, queries: Queries, keys: Keys, values: Values, inputs: TokenInputs
    ) -> Recalled:
        """Return what `scan` would, but leave the state as it is."""
        memories = self.make_memories(keys, values, inputs, True)
        with self.without_autocast():
            recalled = self.backend.scan(self.parts, self.flatten_batch(queries), memories)
        return to_like(recalled, values).reshape(values.shape)


def _reshape_batch(state: Iterable[Tensor], old: tuple[int, ...], new: tuple[int, ...]) -> State:
    return tuple(part.reshape(*new, *part.shape[len(old) :]) for part in state)
