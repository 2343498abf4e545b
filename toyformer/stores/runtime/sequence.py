"""The sequence of memories in one recall, with the write strength, decay and age of each.

Products of keeps are sums of logs here. Each is added up directly, never taken as the difference
of two running sums, which would lose its digits after a keep near 0.
"""

from typing import NamedTuple

import torch

from toyformer.stores.runtime.log_decay import (
    LOG_ZERO,
    log_decay_to_end,
    pairwise_log_decay,
    safe_log,
)
from toyformer.stores.runtime.tensors import Keys, PerMemoryColumn, TokenInputs, Values, Weights


class Memories(NamedTuple):
    """The keys, values and per-token inputs of one recall, oldest first."""

    keys: Keys
    values: Values
    inputs: TokenInputs = {}  # noqa: RUF012 (it is never changed in place)
    causal_queries: int = 0
    """If this is 0, every query sees every memory. Otherwise the queries belong to that many tokens
    at the end, and each sees the memories up to its own.
    """
    may_read_values: bool = False
    """Whether a kernel may branch on tensor values, which stops tracing and makes a GPU wait."""

    @property
    def length(self) -> int:
        return self.keys.shape[-2]

    @property
    def dim(self) -> int:
        return self.keys.shape[-1]

    @property
    def strength(self) -> PerMemoryColumn | None:
        """The write strength. None stands for all ones, as it does for `keep`."""
        return self.inputs.get("strength")

    @property
    def keep(self) -> PerMemoryColumn | None:
        return self.inputs.get("keep")

    def strength_or_ones(self) -> PerMemoryColumn:
        """Return the write strength as a tensor, even if none was given."""
        return torch.ones_like(self.keys[..., :1]) if self.strength is None else self.strength

    def write_weights(self) -> Weights:
        """Return strength × decay for each query and memory, or 0 if the memory is in the future.

        A memory's decay is the product of `keep` over all the later memories that the query sees.
        """
        decay = self._log_decay().exp()
        return decay if self.strength is None else decay * self.strength.mT

    def log_write_weights(self) -> Weights:
        """Return the log of `write_weights`, which is accurate even where that would underflow."""
        log_decay = self._log_decay()
        return log_decay if self.strength is None else log_decay + safe_log(self.strength).mT

    def is_written(self) -> PerMemoryColumn:
        """Return False where the strength is 0. Positions and ages skip such memories."""
        return self.strength_or_ones() > 0

    def position(self) -> PerMemoryColumn:
        """Return, for each memory, how many have been written up to and including it."""
        return self.is_written().cumsum(-2, dtype=torch.int32)

    def visible_count(self) -> PerMemoryColumn:
        """Return how many written memories each query sees."""
        return self.position()[:, -max(self.causal_queries, 1) :]

    def age(self) -> Weights:
        """Return, for each query and memory, how many later memories the query sees."""
        return self.visible_count() - self.position().mT

    def _log_decay(self) -> Weights:
        queries, past_length = self.causal_queries, self.length - self.causal_queries
        causal_mask = self.keys.new_zeros(1, 1)
        if queries:
            causal_mask = self.keys.new_full((queries, self.length), LOG_ZERO).triu(past_length + 1)
        if self.keep is None:
            return causal_mask
        past, current = safe_log(self.keep).split([past_length, queries], -2)
        if not queries:
            return log_decay_to_end(past).mT
        return causal_mask + torch.cat(
            [current.cumsum(-2) + log_decay_to_end(past).mT, pairwise_log_decay(current)], -1
        )
