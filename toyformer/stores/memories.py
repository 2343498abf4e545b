"""The memories of one recall, and how each query finds them: how strong, faded and old.

Products of keeps are sums of logs here. Each is added up directly, never taken as the difference
of two running sums, which would lose its digits after a keep near 0.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.tensors import Column, Inputs, Keys, Values, Weights

LOG_ZERO = -1e30
"""Stands for the log of 0. It is finite, since −∞ would put NaN in gradients."""


class Memories(NamedTuple):
    """What is written, oldest first."""

    keys: Keys
    values: Values
    inputs: Inputs = {}  # noqa: RUF012 (it is never changed in place)
    causal_queries: int = 0
    """If 0, every query sees every memory. Otherwise the queries are those of the last so many
    tokens, and each sees the memories up to its own."""
    checked: bool = False
    """Whether a kernel may branch on the numbers. That stops tracing and makes a GPU wait."""

    @property
    def length(self) -> int:
        return self.keys.shape[-2]

    @property
    def dim(self) -> int:
        return self.keys.shape[-1]

    @property
    def strength(self) -> Column | None:
        """None stands for all ones, as for `keep`."""
        return self.inputs.get("strength")

    @property
    def keep(self) -> Column | None:
        return self.inputs.get("keep")

    def strengths(self) -> Column:
        """`strength`, with the ones spelt out."""
        return torch.ones_like(self.keys[..., :1]) if self.strength is None else self.strength

    def presence(self) -> Weights:
        """For each query and memory: strength × fade. It is 0 for a memory in the query's future.

        A memory's fade is the product of the keeps of all the later memories that the query sees.
        """
        fade = self._log_fade().exp()
        return fade if self.strength is None else fade * self.strength.mT

    def log_presence(self) -> Weights:
        """The log of `presence`, even where that would underflow."""
        log_fade = self._log_fade()
        return log_fade if self.strength is None else log_fade + safe_log(self.strength).mT

    def written(self) -> Column:
        """False for a memory with a strength of 0, which is not counted in positions and ages."""
        return self.strengths() > 0

    def position(self) -> Column:
        """For each memory, how many have been written up to and including it."""
        return self.written().cumsum(-2, dtype=torch.int32)

    def seen(self) -> Column:
        """For each query, how many written memories it sees."""
        return self.position()[:, -max(self.causal_queries, 1) :]

    def age(self) -> Weights:
        """For each query and memory, how many that the query sees were written after that one."""
        return self.seen() - self.position().mT

    def _log_fade(self) -> Weights:
        queries, earlier = self.causal_queries, self.length - self.causal_queries
        future = self.keys.new_zeros(1, 1)
        if queries:
            future = self.keys.new_full((queries, self.length), LOG_ZERO).triu(earlier + 1)
        if self.keep is None:
            return future
        before, own = safe_log(self.keep).split([earlier, queries], -2)
        if not queries:
            return sum_of_later(before).mT
        return future + torch.cat([own.cumsum(-2) + sum_of_later(before).mT, sums_between(own)], -1)


def safe_log(column: Column) -> Column:
    """The log, with `LOG_ZERO` and no gradient at 0."""
    positive = column > 0
    return torch.where(positive, torch.where(positive, column, 1).log(), LOG_ZERO)


def is_present(log: Tensor) -> Tensor:
    """False where a sum of logs has `LOG_ZERO` in it."""
    return log > LOG_ZERO / 2


def sum_of_later(log_keep: Column) -> Column:
    """For each memory, the log of how far it has faded once the last is written."""
    return pad(log_keep, (0, 0, 0, 1)).flip(-2).cumsum(-2).flip(-2)[..., 1:, :]


def sums_between(log_keep: Column) -> Weights:
    """At row t and column i: the log of how far memory i has faded once memory t is written."""
    count = log_keep.shape[-2]
    return log_keep.mT.expand(*log_keep.shape[:-2], count, count).triu(1).cumsum(-1).mT
