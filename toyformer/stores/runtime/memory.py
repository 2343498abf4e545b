"""`Memory`, the user's object that pairs a store with what has been written to it."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.registry import make_store
from toyformer.stores.runtime import checks
from toyformer.stores.runtime.decoding import DecodingState
from toyformer.stores.runtime.dispatch import backend_for
from toyformer.stores.runtime.tensors import at_least_float32

if TYPE_CHECKING:
    from toyformer.stores.base import Store


class Memory:
    """A store that can be written to and read at any time. Its state has `state_size` numbers.

    >>> memory = Memory("outer")
    >>> memory.write(torch.eye(2), torch.tensor([[3.0], [4.0]]))
    >>> memory.read(torch.tensor([0.0, 1.0]))
    tensor([4.])
    """

    def __init__(self, store: Store | str) -> None:
        self.store = make_store(store)
        self._state: DecodingState
        self._pending_writes: list[dict[str, Tensor]] = []
        self._shape: tuple[int, ...] | None = None
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def write(self, keys: Tensor, values: Tensor, **keywords: Tensor | float | None) -> None:
        """Add keys (..., M, d) with values (..., M, dv), or a single key (d) and value (dv).

        `strength`, `keep` and other inputs are as in `Store.recall`, or one number for all.
        """
        keys, values = torch.atleast_2d(keys, values)
        checks.batch_shape(keys, keys, values)
        expanded = {
            name: self._expand_input(name, x, keys, values)
            for name, x in keywords.items()
            if x is not None
        }
        inputs = checks.validate_inputs(self.store, keys, values, expanded)
        backend_for(self.store).require_inputs(inputs)
        batch = checks.broadcast_batch_shape(keys, values, *inputs.values())
        (count, dim), value_dim = keys.shape[-2:], values.shape[-1]
        shape = (*batch, dim, value_dim)
        if self._shape not in (None, shape):
            raise InputError(
                "every write must have the same batch shape, key dimension and value dimension: "
                f"(..., dim, value_dim) was {self._shape} and is now {shape}"
            )
        if not self._count:
            self._state = DecodingState(self.store, batch, keys, values, may_read_values=True)

        sizes = [self.store.state_size(self._count + n, dim, value_dim) for n in (count, count + 1)]
        if count and sizes[0] == sizes[1]:
            self._flush_writes().write(keys, values, inputs)
        elif count:
            # Each write would copy a state that grows, so writes wait for the next read. They
            # wait as copies, since the caller may fill the same tensors again.
            rows = {"keys": keys, "values": values} | inputs
            self._pending_writes.append(
                {n: x.expand(*batch, -1, -1).clone() for n, x in rows.items()}
            )
        self._shape = shape
        self._count += count

    def read(self, queries: Tensor) -> Tensor:
        """Return the recall for queries (..., Q, d) or one query (d), or zeros before any write."""
        if queries.ndim == 1:
            return self.read(queries[None]).squeeze(-2)
        if self._shape is None:
            return queries.new_zeros(*queries.shape[:-1], 1)
        *state_batch, dim, value_dim = self._shape
        keys, values = (queries.new_zeros(*state_batch, 0, width) for width in (dim, value_dim))
        batch = checks.batch_shape(queries, keys, values)
        if not self._count or not queries.numel():
            return queries @ keys.mT @ values
        current = self._flush_writes()
        if not state_batch:  # All the queries read one state, so it need not be copied.
            return current.read(queries.flatten(0, -2)).reshape(*queries.shape[:-1], -1)
        state = [x.expand(*batch, *x.shape[len(state_batch) :]) for x in current.state()]
        return DecodingState(self.store, batch, keys, values, state).read(queries)

    def _flush_writes(self) -> DecodingState:
        """Apply the pending writes, joining those with the same inputs, and return the state."""
        for names, group in itertools.groupby(self._pending_writes, tuple):
            writes = list(group)
            rows = {name: torch.cat([write[name] for write in writes], -2) for name in names}
            keys, values = rows.pop("keys"), rows.pop("values")
            self._state.write(keys, values, rows)
        self._pending_writes = []
        return self._state

    def _expand_input(
        self, name: str, numbers: Tensor | float, keys: Tensor, values: Tensor
    ) -> Tensor:
        numbers = torch.as_tensor(
            numbers, dtype=at_least_float32(keys[:0]).dtype, device=keys.device
        )
        shape = checks.input_shape(self.store, name, keys, values)
        is_one_vector = checks.is_vector(self.store, name) and (1, *numbers.shape) == shape
        return numbers.expand(shape) if is_one_vector or not numbers.ndim else numbers
