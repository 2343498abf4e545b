"""Converting a caller's tensors to a backend's layout: one batch dimension, in at least float32."""

import contextlib
import math
from typing import Any

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.runtime import checks
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import (
    Keys,
    Queries,
    TokenInputs,
    Values,
    at_least_float32,
    to_like,
)


def batched_recall(
    backend: Backend,
    queries: Queries,
    keys: Keys,
    values: Values | None,
    causal: bool,
    inputs: TokenInputs,
    may_read_values: bool = False,
) -> Tensor:
    """Return the recall, or the weights if `values` is None, for any batch shape and dtype."""
    width = keys.shape[-2] if values is None else values.shape[-1]
    backend = backend.with_bare_tensors(keys.shape[-1], width, keys if values is None else values)
    compute = backend.weights if values is None else backend.recall
    values = keys if values is None else values
    memory_tensors = keys, values, *inputs.values()
    batch = checks.broadcast_batch_shape(queries, *memory_tensors)
    shape = (*batch, queries.shape[-2], width)
    if keys.shape[-2] == 0 or 0 in shape:
        # The result is all zeros, but it stays connected to the autograd graph.
        return sum((x[..., :0].sum() for x in (queries, *memory_tensors)), values.new_zeros(shape))
    has_batched_inputs = inputs and any(x.ndim != 2 for x in inputs.values())
    if not causal and keys.ndim == values.ndim == 2 and not has_batched_inputs:
        # The whole batch reads the same memories, as in an MLP, so they need not be copied.
        queries, batch = queries.flatten(0, -2), torch.Size()
    layout = BatchLayout(backend, batch, values, may_read_values)
    with layout.without_autocast():
        result = compute(
            layout.flatten_batch(queries), layout.make_memories(keys, values, inputs, causal)
        )
    if result.numel() != math.prod(shape):  # A custom `recall` has already been checked.
        raise InputError(f"{backend.name}.read must return one value, of length {width}")
    return result.reshape(shape).to(values.dtype)


class BatchLayout:
    """Converts tensors with the batch shape `batch` to a backend's layout and to `like`'s dtype."""

    def __init__(
        self, backend: Backend, batch: torch.Size, like: Tensor, may_read_values: bool
    ) -> None:
        self.backend = backend
        self.batch = batch
        self.internal_batch = backend.internal_batch_shape(batch)
        self.like = at_least_float32(like)
        self.device = like.device.type
        self.may_read_values = may_read_values

    def flatten_batch(self, tensor: Tensor) -> Tensor:
        """Broadcast a tensor to the batch, flatten the batch, and convert the dtype."""
        *batch, rows, columns = tensor.shape
        if tuple(batch) != self.batch:
            tensor = tensor.expand(*self.batch, rows, columns)
        tensor, like = tensor.reshape(*self.internal_batch, rows, columns), self.like
        if tensor.dtype == like.dtype and tensor.device == like.device:
            return tensor  # This is the usual case, and in decoding every saved call counts.
        return to_like(tensor, like)

    def make_memories(
        self, keys: Keys, values: Values, inputs: TokenInputs, causal: bool
    ) -> Memories:
        keys = self.flatten_batch(keys)
        if inputs:
            inputs = {name: self.flatten_batch(x) for name, x in inputs.items()}
        inputs = self.backend.with_default_inputs(keys, inputs)
        causal_queries = keys.shape[-2] if causal else 0
        return Memories(
            keys, self.flatten_batch(values), inputs, causal_queries, self.may_read_values
        )

    def without_autocast(self) -> contextlib.AbstractContextManager[Any]:
        if self.device == "meta" or not torch.is_autocast_enabled(self.device):
            return contextlib.nullcontext()
        return torch.autocast(self.device, enabled=False)
