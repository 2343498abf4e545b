"""Checks of a recall's arguments, with errors that name the cause."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.options import ExtraKey, ExtraValue, PerChannel
from toyformer.stores.runtime.tensors import Keys, Queries, State, TokenInputs, Values
from toyformer.stores.runtime.tracing import assume_constant_result, is_traced

if TYPE_CHECKING:
    from toyformer.stores.base import Store


def batch_shape(queries: Queries, keys: Keys, values: Values, causal: bool = False) -> torch.Size:
    """Check that these tensors fit together, and return the batch shape that they broadcast to."""
    for name, tensor in [("queries", queries), ("keys", keys), ("values", values)]:
        if not isinstance(tensor, Tensor) or tensor.ndim < 2 or not tensor.is_floating_point():
            raise InputError(f"{name} must be a floating-point tensor of shape (..., count, dim)")
    memories = keys.shape[-2]
    if queries.shape[-1] != keys.shape[-1]:
        raise InputError(f"queries have dimension {queries.shape[-1]} and keys {keys.shape[-1]}")
    if values.shape[-2] != memories:
        raise InputError(f"there are {memories} keys and {values.shape[-2]} values")
    if causal and queries.shape[-2] != memories:
        raise InputError(f"causal recall needs a query for each of the {memories} memories")
    return broadcast_batch_shape(queries, keys, values)


def broadcast_batch_shape(*tensors: Tensor) -> torch.Size:
    """Return the shape to which all but the last two dimensions of the tensors broadcast."""
    first = tensors[0].shape[:-2]
    for tensor in tensors:
        if tensor.shape[:-2] != first:
            break
    else:
        return first
    batches = [tensor.shape[:-2] for tensor in tensors]
    try:
        return torch.Size(np.broadcast_shapes(*batches))
    except ValueError:
        raise InputError(f"batch shapes {[tuple(b) for b in batches]} do not broadcast") from None


def is_vector(store: Store, name: str) -> bool:
    """Return whether an input has a vector for each memory, rather than one number."""
    return isinstance(store.token_inputs.get(name), (PerChannel, ExtraKey, ExtraValue))


def is_extra(store: Store, name: str) -> bool:
    """Return whether an input is an extra key or value, rather than a gate from 0 to 1."""
    return isinstance(store.token_inputs.get(name), (ExtraKey, ExtraValue))


def is_extra_value(store: Store, name: str) -> bool:
    return isinstance(store.token_inputs.get(name), ExtraValue)


def input_width(store: Store, name: str, dim: int, value_dim: int) -> int:
    """Return how many numbers an input has for each memory."""
    if not is_vector(store, name):
        return 1
    return value_dim if is_extra_value(store, name) else dim


def input_shape(store: Store, name: str, keys: Keys, values: Values) -> torch.Size:
    """Return the shape that a user passes for an input, without its batch dimensions."""
    like = values if is_extra_value(store, name) else keys
    return like.shape[-2:] if is_vector(store, name) else like.shape[-2:-1]


def require_no_extra_values(store: Store, names: Collection[str]) -> None:
    """Raise an InputError if weights are asked of a recall that has extra values."""
    for name in names:
        if is_extra_value(store, name):
            raise InputError(
                f"{type(store).__name__} has no weights, since with {name} its recall is not a "
                "weighted sum of one value for each memory"
            )


def require_defaults(store: Store, method: str, given: Collection[str]) -> None:
    """Raise an InputError if the rule cannot run without a token input that it was not given."""
    for name, parameter in inspect.signature(getattr(store, method)).parameters.items():
        if (
            name in store.token_inputs
            and name not in given
            and parameter.default is parameter.empty
        ):
            raise InputError(
                f"{type(store).__name__}.{method} needs a default for {name}, which only a "
                "context layer supplies"
            )


def validate_inputs(
    store: Store, keys: Keys, values: Values | None, keywords: dict[str, Any]
) -> TokenInputs:
    """Check a user's inputs, and return them with a row for each memory, as the keys have."""
    inputs = {}
    for name, tensor in keywords.items():
        if tensor is None:
            continue
        if values is None:
            require_no_extra_values(store, [name])
        shape = input_shape(store, name, keys, keys if values is None else values)
        if not isinstance(tensor, Tensor) or tensor.shape[-len(shape) :] != shape:
            raise InputError(
                f"{name} must be a tensor of shape (..., {', '.join(map(str, shape))}), "
                f"with an entry for each memory, not {describe_shape(tensor)}"
            )
        if not is_traced():
            _require_in_range(name, tensor)
        inputs[name] = tensor if is_vector(store, name) else tensor[..., None]
    return inputs


def inputs_as_keywords(store: Store, inputs: TokenInputs) -> dict[str, Tensor]:
    """Return the inputs in the shapes that a user's method expects, undoing `validate_inputs`."""
    return {name: x if is_vector(store, name) else x[..., 0] for name, x in inputs.items()}


def _require_in_range(name: str, tensor: Tensor) -> None:
    if name == "strength" and not ((tensor >= 0) & tensor.isfinite()).all():
        raise InputError("strength cannot be negative, infinite or NaN")
    in_range = (tensor >= 0) & (tensor <= 1)
    if name in ("keep", "channel_keep") and not in_range.all():
        raise InputError(f"{name} must lie between 0 and 1, not {tensor[~in_range][0]:.7g}")


@assume_constant_result
def accepts_keyword(cls: type, method: str, keyword: str) -> bool:
    """Return whether a method of the class can be called with this keyword."""
    parameters = inspect.signature(getattr(cls, method)).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def require_state(state: Any, start: State, batch: torch.Size) -> None:
    """Raise an InputError unless `state` fits `start`, whose empty tensors may have gained rows."""
    if not isinstance(state, tuple | list) or not all(map(torch.is_tensor, state)):
        actual = describe_shape(state)
    else:
        found = [tuple(part.shape) for part in state]
        cached_rows = found[0][-2:-1] if found else ()
        if len(found) == len(start) and all(
            shape == (*batch, *part.shape) or _is_grown_cache(shape, part, batch, cached_rows)
            for shape, part in zip(found, start, strict=True)
        ):
            return
        actual = str(found)
    expected = [(*batch, *(size or "tokens" for size in part.shape)) for part in start]
    expected_text = str(expected).replace("'", "")
    raise InputError(f"state must be a tuple of tensors of shapes {expected_text}, not {actual}")


def _is_grown_cache(
    shape: tuple[int, ...], part: Tensor, batch: torch.Size, cached_rows: Any
) -> bool:
    """Return whether an empty tensor now has a row per key, or any rows if no keys are cached."""
    rows = shape[-2:-1] if cached_rows == (0,) else cached_rows
    return not part.numel() and shape == (*batch, *rows, part.shape[-1])


def describe_shape(argument: object) -> str:
    """Return a tensor's shape, or any other object's type, for an error message."""
    return (
        str(tuple(argument.shape))
        if isinstance(argument, Tensor)
        else f"a {type(argument).__name__}"
    )
