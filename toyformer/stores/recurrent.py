"""Recurrent stores: they keep a state of fixed size, and their rule handles one memory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from toyformer.stores.base import Store
from toyformer.stores.runtime.references import RecurrentReference
from toyformer.stores.runtime.tensors import Key, Value


@dataclass(frozen=True)
class RecurrentStore(Store):
    """A store whose subclass defines `write`, for one state and one memory, with no batch.

        state = start(dim, value_dim)
        for key, value in memories:
            state = write(state, key, value)
        recalled = read(state, query)

    The state is a tensor or a tuple of tensors. `write` is also passed this memory's inputs, by
    name, where they are in use. If it takes no `strength`, a write strength η interpolates
    between the old state and the returned one, with weight η on the latter.

    >>> class Hebbian(RecurrentStore):
    ...     def write(self, W, key, value):
    ...         return W + torch.outer(key, value)
    >>> Hebbian().recall(torch.eye(2)[1:], torch.eye(2), torch.tensor([[3.0], [4.0]]))
    tensor([[4.]])
    """

    builtin_loop = RecurrentReference
    forgets = True
    needs_unit_keys = True
    learns_start: ClassVar[bool] = False
    """Whether a layer learns what `start` returns."""

    def start(self, dim: int, value_dim: int) -> Any:
        """Return the initial state."""
        return torch.zeros(dim, value_dim)

    if TYPE_CHECKING:  # each rule chooses its own inputs

        def write(self, *arguments: Any, **inputs: Any) -> Any: ...

    def read(self, state: Any, query: Key, /) -> Value:
        """Return the value that the state recalls for one query."""
        recalled: Value = query @ state
        return recalled
