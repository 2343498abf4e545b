"""The memories of one recall, and how each query finds them: how strong, faded and old.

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
    """What is written, oldest first."""

    keys: Keys
    values: Values
    inputs: TokenInputs = {}  # noqa: RUF012 (it is never changed in place)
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
    def strength(self) -> PerMemoryColumn | None:
        """None stands for all ones, as for `keep`."""
        return self.inputs.get("strength")

    @property
    def keep(self) -> PerMemoryColumn | None:
        return self.inputs.get("keep")

    def strength_or_ones(self) -> PerMemoryColumn:
        """`strength`, with the ones spelt out."""
        return torch.ones_like(self.keys[..., :1]) if self.strength is None else self.strength

    def write_weights(self) -> Weights:
        """For each query and memory: strength × fade. It is 0 for a memory in the query's future.

        A memory's fade is the product of the keeps of all the later memories that the query sees.
        """
        fade = self._log_decay().exp()
        return fade if self.strength is None else fade * self.strength.mT

    def log_write_weights(self) -> Weights:
        """The log of `write_weights`, even where that would underflow."""
        log_fade = self._log_decay()
        return log_fade if self.strength is None else log_fade + safe_log(self.strength).mT

    def is_written(self) -> PerMemoryColumn:
        """False for a memory with a strength of 0, which is not counted in positions and ages."""
        return self.strength_or_ones() > 0

    def position(self) -> PerMemoryColumn:
        """For each memory, how many have been written up to and including it."""
        return self.is_written().cumsum(-2, dtype=torch.int32)

    def visible_count(self) -> PerMemoryColumn:
        """For each query, how many written memories it sees."""
        return self.position()[:, -max(self.causal_queries, 1) :]

    def age(self) -> Weights:
        """For each query and memory, how many that the query sees were written after that one."""
        return self.visible_count() - self.position().mT

    def _log_decay(self) -> Weights:
        queries, earlier = self.causal_queries, self.length - self.causal_queries
        future = self.keys.new_zeros(1, 1)
        if queries:
            future = self.keys.new_full((queries, self.length), LOG_ZERO).triu(earlier + 1)
        if self.keep is None:
            return future
        before, own = safe_log(self.keep).split([earlier, queries], -2)
        if not queries:
            return log_decay_to_end(before).mT
        return future + torch.cat(
            [own.cumsum(-2) + log_decay_to_end(before).mT, pairwise_log_decay(own)], -1
        )
