"""A store together with what has been written to it."""

import itertools

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.registry import make_store
from toyformer.stores.shapes import batch_shape, require_in_range
from toyformer.stores.states import State, empty_state


class Memory:
    """Write memories as they come, and read at any time. It keeps what `state_size` says.

    >>> memory = Memory("outer")
    >>> memory.write(torch.eye(2), torch.tensor([[3.0], [4.0]]))
    >>> memory.read(torch.tensor([0.0, 1.0]))
    tensor([4.])
    """

    def __init__(self, store: Store | str) -> None:
        self.store = make_store(store)
        self._state: State = ()
        self._waiting: list[dict[str, Tensor]] = []
        self._layout: tuple[int, ...] | None = None
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def write(
        self,
        keys: Tensor,
        values: Tensor,
        *,
        strength: Tensor | float | None = None,
        keep: Tensor | float | None = None,
    ) -> None:
        """Add keys (..., M, d) with values (..., M, dv), or a single key (d) and value (dv).

        `strength` and `keep` are as in `Store.recall`, or one number for all these memories.
        """
        keys, values = torch.atleast_2d(keys, values)
        given = {"strength": strength, "keep": keep}
        inputs = {name: _per_memory(x, keys) for name, x in given.items() if x is not None}
        batch = batch_shape(keys, keys, values, inputs.get("strength"), False, inputs.get("keep"))
        require_in_range(inputs)
        self.store.require_keywords(inputs)
        (count, dim), value_dim = keys.shape[-2:], values.shape[-1]
        layout = (*batch, dim, value_dim)
        if self._layout not in (None, layout):
            raise InputError(
                "every write must have the same batch shape, key dimension and value dimension: "
                f"(..., dim, value_dim) was {self._layout} and is now {layout}"
            )
        if not self._count:
            self._state = empty_state(self.store.state_shapes(dim, value_dim), batch, values)

        sizes = [self.store.state_size(self._count + n, dim, value_dim) for n in (count, count + 1)]
        if count and sizes[0] == sizes[1]:
            self._state = self.store.state_after(self._settled(), keys, values, inputs, True)
        elif count:
            # Each write would copy a state that grows, so writes wait for the next read. They
            # wait as copies, since the caller may fill the same tensors again.
            rows = {"keys": keys, "values": values} | {n: x[..., None] for n, x in inputs.items()}
            self._waiting.append({n: x.expand(*batch, -1, -1).clone() for n, x in rows.items()})
        self._layout = layout
        self._count += count

    def read(self, queries: Tensor) -> Tensor:
        """Recall for queries (..., Q, d) or one query (d). Before any write, one zero for each."""
        if queries.ndim == 1:
            return self.read(queries[None]).squeeze(-2)
        if self._layout is None:
            return queries.new_zeros(*queries.shape[:-1], 1)
        *batch, dim, value_dim = self._layout
        keys, values = (queries.new_zeros(*batch, 0, width) for width in (dim, value_dim))
        batch_shape(queries, keys, values, None, causal=False)
        if not self._count or not queries.numel():
            return queries @ keys.mT @ values
        return self.store.recall_from(self._settled(), queries)

    def _settled(self) -> State:
        """The state, with the waiting writes in it. Those with the same inputs go in as one."""
        for names, group in itertools.groupby(self._waiting, tuple):
            writes = list(group)
            keys, values, *columns = (torch.cat([w[name] for w in writes], -2) for name in names)
            inputs = {name: x[..., 0] for name, x in zip(names[2:], columns, strict=True)}
            self._state = self.store.state_after(self._state, keys, values, inputs, True)
        self._waiting = []
        return self._state


def _per_memory(numbers: Tensor | float, keys: Tensor) -> Tensor:
    dtype = torch.promote_types(keys.dtype, torch.float32)
    numbers = torch.as_tensor(numbers, dtype=dtype, device=keys.device)
    return numbers if numbers.ndim else numbers.expand(keys.shape[-2])
