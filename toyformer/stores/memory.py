"""A store together with what has been written to it."""

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.outer import KeepsOneMatrix
from toyformer.stores.registry import make_store
from toyformer.stores.shapes import batch_shape


class Memory:
    """Write memories as they come, and read at any time.

    `outer` and `delta` keep only their matrix. The other stores keep keys and values.

    >>> memory = Memory("outer")
    >>> memory.write(torch.eye(2), torch.tensor([[3.0], [4.0]]))
    >>> memory.read(torch.tensor([0.0, 1.0]))
    tensor([4.])
    """

    def __init__(self, store: Store | str) -> None:
        self.store = make_store(store)
        self._matrix: Tensor | None = None
        self._keys: list[Tensor] = []
        self._values: list[Tensor] = []
        self._layout: tuple[int, ...] | None = None
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def write(self, keys: Tensor, values: Tensor) -> None:
        """Add keys (..., M, d) with values (..., M, dv), or a single key (d) and value (dv)."""
        keys, values = torch.atleast_2d(keys, values)
        batch = batch_shape(keys, keys, values, None, causal=False)
        layout = (*batch, keys.shape[-1], values.shape[-1])
        if self._layout not in (None, layout):
            raise InputError(f"(..., dim, value_dim) was {self._layout} and is now {layout}")
        if isinstance(self.store, KeepsOneMatrix) and self.store.state_size(0, 1, 1):
            # A running sum in half precision would soon stop taking new memories in.
            working = torch.promote_types(values.dtype, torch.float32)
            keys, values = keys.to(working), values.to(working)
            matrix = values.new_zeros(layout) if self._matrix is None else self._matrix
            self._matrix = self.store.write(matrix, keys, values)
        else:
            # Copies, since the caller may fill the same tensors again.
            self._keys.append(keys.expand(*batch, -1, -1).clone())
            self._values.append(values.expand(*batch, -1, -1).clone())
        self._layout = layout
        self._count += keys.shape[-2]

    def read(self, queries: Tensor) -> Tensor:
        """Recall for queries (..., Q, d) or one query (d). Before any write, one zero for each."""
        if queries.ndim == 1:
            return self.read(queries[None]).squeeze(-2)
        if self._layout is None:
            return queries.new_zeros(*queries.shape[:-1], 1)
        if queries.shape[-1] != self._layout[-2]:
            raise InputError(
                f"queries have dimension {queries.shape[-1]} and keys {self._layout[-2]}"
            )
        if self._matrix is not None:
            return (queries.to(self._matrix.dtype) @ self._matrix).to(queries.dtype)
        if len(self._keys) > 1:
            self._keys, self._values = [torch.cat(self._keys, -2)], [torch.cat(self._values, -2)]
        return self.store.recall(queries, self._keys[0], self._values[0])
