"""From a caller's tensors to a form's: one batch dimension, and at least float32."""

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
    checked: bool = False,
) -> Tensor:
    """The recall or, with no values, the weights."""
    compute = backend.weights if values is None else backend.recall
    width = keys.shape[-2] if values is None else values.shape[-1]
    values = keys if values is None else values
    written = keys, values, *inputs.values()
    batch = checks.broadcast_batch_shape(queries, *written)
    shape = (*batch, queries.shape[-2], width)
    if keys.shape[-2] == 0 or 0 in shape:
        # Zeros, but ones that a gradient can pass through.
        return sum((x[..., :0].sum() for x in (queries, *written)), values.new_zeros(shape))
    has_batched_inputs = inputs and any(x.ndim != 2 for x in inputs.values())
    if not causal and keys.ndim == values.ndim == 2 and not has_batched_inputs:
        # The whole batch reads the same memories, as in an MLP: do not copy them.
        queries, batch = queries.flatten(0, -2), torch.Size()
    layout = BatchLayout(backend, batch, values, checked)
    with layout.in_full_precision():
        result = compute(layout.rows(queries), layout.memories(keys, values, inputs, causal))
    if result.numel() != math.prod(shape):  # a user's own `recall` has been checked already
        raise InputError(f"{backend.name}.read must return one value, of length {width}")
    return result.reshape(shape).to(values.dtype)


class BatchLayout:
    """Lays out tensors of the batch `batch` as a form wants them, in the precision of `like`."""

    def __init__(self, backend: Backend, batch: torch.Size, like: Tensor, checked: bool) -> None:
        self.backend = backend
        self.batch = batch
        self.inner = backend.internal_batch_shape(batch)
        self.like = at_least_float32(like)
        self.device = like.device.type
        self.may_read_values = checked

    def rows(self, tensor: Tensor) -> Tensor:
        *batch, rows, columns = tensor.shape
        if tuple(batch) != self.batch:
            tensor = tensor.expand(*self.batch, rows, columns)
        tensor, like = tensor.reshape(*self.inner, rows, columns), self.like
        if tensor.dtype == like.dtype and tensor.device == like.device:
            return tensor
        return to_like(tensor, like)

    def memories(self, keys: Keys, values: Values, inputs: TokenInputs, causal: bool) -> Memories:
        keys = self.rows(keys)
        if inputs:
            inputs = {name: self.rows(x) for name, x in inputs.items()}
        inputs = self.backend.with_default_inputs(keys, inputs)
        causal_queries = keys.shape[-2] if causal else 0
        return Memories(keys, self.rows(values), inputs, causal_queries, self.may_read_values)

    def in_full_precision(self) -> contextlib.AbstractContextManager[Any]:
        if self.device == "meta" or not torch.is_autocast_enabled(self.device):
            return contextlib.nullcontext()
        return torch.autocast(self.device, enabled=False)
