"""The tensors that stores exchange, and the reshaping that every fast form needs."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from toyformer.errors import InputError

Queries = Float[Tensor, "... queries dim"]
Keys = Float[Tensor, "... memories dim"]
Values = Float[Tensor, "... memories value_dim"]
PerMemory = Float[Tensor, "... memories"]
Column = Float[Tensor, "... memories 1"]
Weights = Float[Tensor, "... queries memories"]
Recalled = Float[Tensor, "... queries value_dim"]
Matrix = Float[Tensor, "... dim value_dim"]

CHUNK = 64
"""Tokens that a linear store takes at once in causal use."""


class Memories(NamedTuple):
    """What is written, in order, with one batch dimension."""

    keys: Keys
    values: Values
    strength: Column | None = None
    keep: Column | None = None
    checked: bool = False
    """Whether a store may branch on the numbers. That stops tracing and makes a GPU wait."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.keys.shape[-2]

    @staticmethod
    def kept_in(state: tuple[Tensor, ...]) -> "Memories":
        """From a state of keys, values, strengths and keeps, of which the last two may be empty."""
        strength, keep = (x if x.shape[-2] else None for x in state[2:])
        return Memories(state[0], state[1], strength, keep)


def is_traced() -> bool:
    """Whether `torch.compile`, `torch.export` or `torch.func` is following the code."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def batch_shape(
    queries: Queries,
    keys: Keys,
    values: Values,
    strength: PerMemory | None,
    causal: bool,
    keep: PerMemory | None = None,
) -> torch.Size:
    """Check that the arguments of a recall fit together, and return the batch they share."""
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
    batches = [tensor.shape[:-2] for tensor in given.values()]
    for name, numbers in [("strength", strength), ("keep", keep)]:
        if numbers is None:
            continue
        if not isinstance(numbers, Tensor) or numbers.shape[-1:] != (memories,):
            raise InputError(
                f"{name} must be a tensor of shape (..., {memories}), one for each memory, "
                f"not {described(numbers)}"
            )
        batches.append(numbers.shape[:-1])
    return broadcast(batches)


def described(given: object) -> str:
    """For an error: a tensor's shape, or else what was given in its place."""
    return str(tuple(given.shape)) if isinstance(given, Tensor) else f"a {type(given).__name__}"


def broadcast(batches: list[torch.Size]) -> torch.Size:
    """The batch that these share."""
    if all(batch == batches[0] for batch in batches):
        return batches[0]
    try:
        return torch.Size(np.broadcast_shapes(*batches))
    except ValueError:
        raise InputError(f"batch shapes {[tuple(b) for b in batches]} do not broadcast") from None


def require_in_range(inputs: dict[str, PerMemory]) -> None:
    """Refuse a negative strength, and a keep outside 0 to 1."""
    if is_traced():
        return
    if "strength" in inputs and (inputs["strength"] < 0).any():
        raise InputError("strength cannot be negative")
    if "keep" in inputs and not (inside := (inputs["keep"] >= 0) & (inputs["keep"] <= 1)).all():
        raise InputError(f"keep must lie between 0 and 1, not {inputs['keep'][~inside][0]:.7g}")


def one_batch(tensor: Tensor, batch: torch.Size) -> Float[Tensor, "batch count dim"]:
    """Broadcast to `batch` and merge its dimensions into one."""
    rows_and_columns = tensor.shape[-2:]
    return tensor.expand(*batch, *rows_and_columns).reshape(math.prod(batch), *rows_and_columns)


def in_chunks(tensor: Float[Tensor, "batch tokens dim"]) -> Float[Tensor, "batch chunks chunk dim"]:
    """Cut a sequence into chunks. The last is filled with zeros, which write nothing."""
    chunk = min(CHUNK, tensor.shape[1])
    missing = -tensor.shape[1] % chunk
    whole = pad(tensor, (0, 0, 0, missing)) if missing else tensor
    return torch.unflatten(whole, 1, (-1, chunk))


def from_chunks(chunked: Float[Tensor, "batch chunks chunk dim"], tokens: int) -> Tensor:
    """Undo `in_chunks`."""
    joined = chunked.flatten(1, 2)
    return joined if joined.shape[1] == tokens else joined[:, :tokens]


def sum_of_earlier(per_chunk: Float[Tensor, "batch chunks rows columns"]) -> Tensor:
    """For each chunk, the sum of the matrices of all the chunks before it."""
    chunks = per_chunk.shape[1]
    if chunks > 128:
        return pad(per_chunk[:, :-1], (0, 0, 0, 0, 1, 0)).cumsum(1)
    # While it is small, a triangle of ones does this several times faster than cumsum.
    earlier = per_chunk.new_ones(len(per_chunk), chunks, chunks).tril(-1)
    return torch.bmm(earlier, per_chunk.flatten(2)).view_as(per_chunk)


def lower_triangle(fresh: Weights) -> Weights:
    """`tril` of a tensor that may be overwritten. `torch.func` lacks the quicker in-place form."""
    return fresh.tril() if is_traced() else fresh.tril_()


def widened(tensor: Tensor) -> Tensor:
    """In at least float32. A running sum in half precision soon stops taking new memories in."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def moved(tensor: Tensor, like: Tensor) -> Tensor:
    """`tensor.to(like)` in two steps. To or from MPS, a single copy has a faulty backward pass."""
    if like.is_mps:
        return tensor.to(like.dtype).to(like.device)
    return tensor.to(like.device).to(like.dtype)


def in_float64(tensor: Tensor) -> Tensor:
    """Apple's MPS has no float64, so such work moves to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def constant(table: Callable[..., NDArray[Any]]) -> Callable[..., Tensor]:
    """Cache a function's table, and give it as a tensor that tracers take for a constant.

    The cache holds NumPy arrays: a tensor made during a trace might be a fake one.
    """
    cached = functools.lru_cache(maxsize=8)(table)

    def as_lists(*sizes: int) -> Any:
        return cached(*sizes).tolist()

    # The mark is `torch.compiler.assume_constant_result`'s, which takes a second to import.
    # The compiler fails if such a function gives it a tensor twice, so it is given lists.
    vars(as_lists)["_dynamo_marked_constant"] = True

    def as_tensor(*sizes: int) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.tensor(as_lists(*sizes))
        return torch.from_numpy(cached(*sizes))

    vars(as_tensor)["cache_clear"] = cached.cache_clear
    return as_tensor
