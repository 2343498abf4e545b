"""The arithmetic of `keep`: as memory t is written, every earlier one is multiplied by keep[t].

Products of keeps are sums of logs here. Each is added up directly, never taken as the difference
of two running sums, which would lose its digits after a keep near 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.shapes import Column, Matrix, Memories, Values, Weights, in_chunks

LOG_ZERO = -1e30
"""Finite, since −∞ would put NaN in gradients."""


def safe_log(column: Column) -> Column:
    """The log, with `LOG_ZERO` and no gradient at 0."""
    positive = column > 0
    return torch.where(positive, torch.where(positive, column, 1).log(), LOG_ZERO)


def sum_of_later(log_keep: Column) -> Column:
    """For each memory, the log of how far it has faded once the last is written."""
    return pad(log_keep, (0, 0, 0, 1)).flip(-2).cumsum(-2).flip(-2)[..., 1:, :]


def sums_between(log_keep: Column) -> Weights:
    """At row t and column i: the log of how far memory i has faded once memory t is written."""
    count = log_keep.shape[-2]
    return log_keep.mT.expand(*log_keep.shape[:-2], count, count).triu(1).cumsum(-1).mT


def log_fades(keep: Column, queries: int, causal: bool) -> Weights:
    """How far each memory has faded for each query. Causal queries are those of the last tokens."""
    log_keep = safe_log(keep)
    if not causal:
        return sum_of_later(log_keep).mT
    earlier, own = log_keep.split([keep.shape[-2] - queries, queries], -2)
    before = own.cumsum(-2) + sum_of_later(earlier).mT
    return torch.cat([before, sums_between(own)], -1)


def faded(values: Values, keep: Column | None) -> Values:
    """Each row as it is once the last memory is written."""
    return values if keep is None else values * sum_of_later(safe_log(keep)).exp()


def faded_by_all(state: Matrix, keep: Column | None) -> Matrix:
    """What was written before all these memories, as it is after them."""
    return state if keep is None else state * safe_log(keep).sum(-2, keepdim=True).exp()


def as_written(memories: Memories) -> Values:
    """The values times their strength and fade: all that a sum over memories needs."""
    strength, values = memories.strength, memories.values
    return faded(values if strength is None else strength * values, memories.keep)


class ChunkFades(NamedTuple):
    """Products of keeps inside each chunk of a sequence."""

    between: Tensor
    """From the column's token to the row's, and 0 where that runs backwards."""
    from_start: Tensor
    to_end: Tensor
    whole: Tensor


def chunk_fades(keep: Column) -> ChunkFades:
    log_keep = in_chunks(safe_log(keep))
    between, from_start = sums_between(log_keep).exp().tril(), log_keep.cumsum(-2).exp()
    return ChunkFades(between, from_start, sum_of_later(log_keep).exp(), from_start[..., -1:, :])


def carried(start: Matrix, per_chunk: Tensor, whole: Tensor) -> Tensor:
    """The matrix before each chunk, where a chunk fades it by `whole` and then adds its own."""
    matrices = [start]
    for added, kept in zip(per_chunk.unbind(1)[:-1], whole.unbind(1), strict=False):
        matrices.append(torch.addcmul(added, kept, matrices[-1]))
    return torch.stack(matrices, 1)
