"""Refusing arguments that do not fit together, in words that name the cause."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.options import PerChannel
from toyformer.stores.runtime.tensors import Keys, Queries, State, TokenInputs, Values
from toyformer.stores.runtime.tracing import assume_constant_result, is_traced

if TYPE_CHECKING:
    from toyformer.stores.base import Store


def batch_shape(queries: Queries, keys: Keys, values: Values, causal: bool = False) -> torch.Size:
    """Check that these fit together, and return the batch that they share."""
    given = {"queries": queries, "keys": keys, "values": values}
    for name, tensor in given.items():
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
    """What all but their last two dimensions broadcast to."""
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


def is_per_channel(store: Store, name: str) -> bool:
    return isinstance(store.token_inputs.get(name), PerChannel)


def input_shape(store: Store, name: str, keys: Keys) -> torch.Size:
    """That of an input as a user passes it, less any batch."""
    return keys.shape[-2:] if is_per_channel(store, name) else keys.shape[-2:-1]


def validate_inputs(store: Store, keys: Keys, given: dict[str, Any]) -> TokenInputs:
    """The inputs that a user passed, with a row for each memory, as keys and values have."""
    inputs = {}
    for name, numbers in given.items():
        if numbers is None:
            continue
        shape = input_shape(store, name, keys)
        if not isinstance(numbers, Tensor) or numbers.shape[-len(shape) :] != shape:
            raise InputError(
                f"{name} must be a tensor of shape (..., {', '.join(map(str, shape))}), "
                f"with an entry for each memory, not {describe_shape(numbers)}"
            )
        if not is_traced():
            _require_in_range(name, numbers)
        inputs[name] = numbers if is_per_channel(store, name) else numbers[..., None]
    return inputs


def inputs_as_keywords(store: Store, inputs: TokenInputs) -> dict[str, Tensor]:
    """Undo `validate_inputs`, for a user's own method."""
    return {name: x if is_per_channel(store, name) else x[..., 0] for name, x in inputs.items()}


def _require_in_range(name: str, numbers: Tensor) -> None:
    if name == "strength" and not ((numbers >= 0) & numbers.isfinite()).all():
        raise InputError("strength cannot be negative, infinite or NaN")
    inside = (numbers >= 0) & (numbers <= 1)
    if name in ("keep", "channel_keep") and not inside.all():
        raise InputError(f"{name} must lie between 0 and 1, not {numbers[~inside][0]:.7g}")


@assume_constant_result
def accepts_keyword(cls: type, method: str, keyword: str) -> bool:
    parameters = inspect.signature(getattr(cls, method)).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def require_state(state: Any, start: State, batch: torch.Size) -> None:
    """Refuse a state that cannot have grown from `start`, in which a part with no rows may grow."""
    if not isinstance(state, tuple | list) or not all(map(torch.is_tensor, state)):
        given = describe_shape(state)
    else:
        found = [tuple(part.shape) for part in state]
        kept = found[0][-2:-1] if found else ()
        if len(found) == len(start) and all(
            shape == (*batch, *part.shape) or _has_grown(shape, part, batch, kept)
            for shape, part in zip(found, start, strict=True)
        ):
            return
        given = str(found)
    wanted = [(*batch, *(size or "tokens" for size in part.shape)) for part in start]
    listed = str(wanted).replace("'", "")
    raise InputError(f"state must be a tuple of tensors of shapes {listed}, not {given}")


def _has_grown(shape: tuple[int, ...], part: Tensor, batch: torch.Size, kept: Any) -> bool:
    """To a row for each key that is kept or, where a matrix has taken the keys' place, to any."""
    rows = shape[-2:-1] if kept == (0,) else kept
    return not part.numel() and shape == (*batch, *rows, part.shape[-1])


def describe_shape(given: object) -> str:
    """For an error: a tensor's shape, or else what was given in its place."""
    return str(tuple(given.shape)) if isinstance(given, Tensor) else f"a {type(given).__name__}"
