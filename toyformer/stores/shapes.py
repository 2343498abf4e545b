"""The tensors that stores exchange, and the reshaping that every fast form needs."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from toyformer.errors import InputError

Queries = Float[Tensor, "... queries dim"]
Keys = Float[Tensor, "... memories dim"]
Values = Float[Tensor, "... memories value_dim"]
Strength = Float[Tensor, "... memories"]
Weights = Float[Tensor, "... queries memories"]
Recalled = Float[Tensor, "... queries value_dim"]
Matrix = Float[Tensor, "... dim value_dim"]

CHUNK = 64
"""Tokens that a linear store takes at once in causal use."""


def batch_shape(
    queries: Queries, keys: Keys, values: Values, strength: Strength | None, causal: bool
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
    if strength is not None:
        if strength.shape[-1:] != (memories,):
            raise InputError(f"strength must have shape (..., {memories}), one for each memory")
        if (strength < 0).any():
            raise InputError("strength cannot be negative")
        batches.append(strength.shape[:-1])
    if len(set(batches)) == 1:
        return batches[0]
    try:
        return torch.Size(np.broadcast_shapes(*batches))
    except ValueError:
        raise InputError(f"batch shapes {[tuple(b) for b in batches]} do not broadcast") from None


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
    earlier = per_chunk.new_ones(len(per_chunk), chunks, chunks).tril_(-1)
    return torch.bmm(earlier, per_chunk.flatten(2)).view_as(per_chunk)


def in_float64(tensor: Tensor) -> Tensor:
    """Apple's MPS has no float64, so such work moves to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
