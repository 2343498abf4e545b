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
    """A state in a form's own layout."""

    def __init__(
        self,
        store: Store,
        batch: torch.Size,
        keys: Keys,
        values: Values,
        state: Any = None,
        checked: bool = False,
    ) -> None:
        """Go on from `state`, or else from nothing. Only the others' widths and type are used."""
        super().__init__(backend_for(store), batch, values, checked)
        start = self.backend.start(keys.shape[-1], values.shape[-1])
        if state is None:
            state = [to_like(part, self.like).expand(*batch, *part.shape) for part in start]
        else:
            checks.require_state(state, start, batch)
        self.parts = _rebatched(map(at_least_float32, state), batch, self.inner)
        self.like = self.parts[0]

    def state(self) -> State:
        """The state, with the caller's batch dimensions."""
        return _rebatched(self.parts, self.inner, self.batch)

    def write(self, keys: Keys, values: Values, inputs: TokenInputs) -> None:
        with self.in_full_precision():
            self.parts = self.backend.write(self.parts, self.memories(keys, values, inputs, False))
        self.like = self.parts[0]

    def read(self, queries: Queries) -> Recalled:
        """The queries' batch must be the state's, or broadcast to it."""
        with self.in_full_precision():
            recalled = self.backend.read(self.parts, self.rows(queries))
        return to_like(recalled, queries).reshape(*self.batch, *recalled.shape[-2:])

    def scan(self, queries: Queries, keys: Keys, values: Values, inputs: TokenInputs) -> Recalled:
        """Write each memory, and answer its query just after."""
        if keys.shape[-2] == 1:
            self.write(keys, values, inputs)
            return self.read(queries)
        memories = self.memories(keys, values, inputs, True)
        with self.in_full_precision():
            recalled = self.backend.scan(self.parts, self.rows(queries), memories)
        self.write(keys, values, inputs)
        return to_like(recalled, values).reshape(values.shape)


def _rebatched(state: Iterable[Tensor], old: tuple[int, ...], new: tuple[int, ...]) -> State:
    return tuple(part.reshape(*new, *part.shape[len(old) :]) for part in state)
