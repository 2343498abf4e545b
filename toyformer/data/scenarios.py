"""Scenarios, which decide what is written, in what order, and what is then queried."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.errors import InputError, as_input_error
from toyformer.support import plugins

NUM_TARGETS = 8
"""`recent` and `needles` query this many memories, and `overwrite` writes to this many keys."""
FILLER_MARK = 0.5
"""This is the first entry of a filler's unit key. A needle's first entry is 0."""


class Arrangement(NamedTuple):
    """The keys in the order in which they are written, and the positions that are queried."""

    keys: Float[Tensor, "*batch memories dim"]
    positions: Int[Tensor, "*batch asked"]


class Scenario:
    """The base class of scenarios. A subclass only has to define `arrange`.

    The same object drives both the demos and training.
    """

    def arrange(
        self, keys: Float[Tensor, "memories dim"], random: torch.Generator
    ) -> tuple[Float[Tensor, "memories dim"], Int[Tensor, " asked"]]:
        """Given M random unit keys, return the M keys to write and the positions to query.

        The query for a position is its key, and the right answer is the value written there.
        """
        raise InputError("it must define arrange(self, keys, random)")

    def median_age(self, memories: int) -> float | None:
        """Return the median age of the memories behind the ISR, or None if no formula applies."""
        return None

    def arrange_batch(self, keys: Tensor, rng: torch.Generator) -> Arrangement:
        """Call `arrange` on keys (M, d), or on each sequence of (batch, M, d), and validate it."""
        name = type(self).__name__
        count = keys.shape[-2]
        if keys.ndim > 2:
            written, asked = zip(
                *(self.arrange_batch(sequence, rng) for sequence in keys), strict=True
            )
            if len({len(positions) for positions in asked}) > 1:
                raise InputError(
                    f"{name} must return the same number of positions for every sequence of "
                    f"{count:,} memories"
                )
            return Arrangement(torch.stack(written), torch.stack(asked))
        problem = f"the scenario {name} did not return (keys, positions) for {count:,} memories"
        with as_input_error(problem, Exception):
            ordered, positions = map(torch.as_tensor, self.arrange(keys.clone(), rng))
        if ordered.shape != keys.shape or not ordered.isfinite().all():
            raise InputError(
                f"{name} must return finite keys of shape {tuple(keys.shape)}, as it was given; "
                f"it returned {tuple(ordered.shape)}"
            )
        if positions.ndim != 1 or not len(positions) or positions.dtype not in _INDEX_DTYPES:
            raise InputError(
                f"{name} must return its positions as a non-empty 1-D tensor of integers"
            )
        if positions.min() < 0 or positions.max() >= count:
            out_of_range = positions[(positions < 0) | (positions >= count)][0]
            raise InputError(
                f"{name} asks for position {out_of_range}, but the positions run from 0 to "
                f"{count - 1}"
            )
        if len(positions.unique()) < len(positions):
            raise InputError(f"{name} asks for a position twice")
        return Arrangement(ordered.to(keys), positions.long())


_INDEX_DTYPES = (torch.int32, torch.int64)


class _BatchedScenario(Scenario):
    """A built-in scenario, which arranges a whole batch at once and needs no validation."""

    def arrange_batch(self, keys: Tensor, rng: torch.Generator) -> Arrangement:
        return Arrangement(*self.arrange(keys, rng))


class All(_BatchedScenario):
    """Write M memories, and ask for every one."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _all_positions(keys)

    def median_age(self, memories: int) -> float:
        return memories - 1 - (count_oldest(memories) - 1) / 2


class Recent(_BatchedScenario):
    """Write M memories, and ask for the last eight."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _all_positions(keys)[..., -NUM_TARGETS:]

    def median_age(self, memories: int) -> float:
        return (min(memories, NUM_TARGETS) - 1) / 2


class Overwrite(_BatchedScenario):
    """Make M writes to eight keys, to each at least once, and ask for each key's latest value."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        positions = _all_positions(keys)
        num_targets = min(NUM_TARGETS, keys.shape[-2])
        shape = positions.shape
        # Every key gets one write, the other writes go to random keys, and all are shuffled.
        writes = positions.where(
            positions < num_targets, torch.randint(num_targets, shape, generator=random)
        )
        writes = writes.gather(-1, torch.rand(shape, generator=random).argsort(-1))
        latest = torch.zeros_like(writes[..., :num_targets]).scatter_reduce(
            -1, writes, positions, "amax"
        )
        return keys.take_along_dim(writes[..., None].to(keys.device), -2), latest


class Needles(_BatchedScenario):
    """Write M memories, of which all but eight are marked as filler, and ask for those eight."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        if keys.shape[-1] < 2:
            raise InputError("needles marks a key in its first entry, so --dim must be at least 2")
        needles = torch.rand(keys.shape[:-1], generator=random).argsort(-1)[..., :NUM_TARGETS]
        # Needles are unmarked, because a shared direction would make them interfere.
        mark = torch.full(keys.shape[:-1], FILLER_MARK).scatter(-1, needles, 0)[..., None].to(keys)
        rest = normalize(keys[..., 1:], dim=-1) * (1 - mark**2).sqrt()
        return torch.cat([mark, rest], -1), needles


@dataclass
class FixedAge(_BatchedScenario):
    """Write M memories, and ask for the one that is followed by `age` later writes."""

    age: int

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _all_positions(keys)[..., [-1 - self.age]]


class Oldest(_BatchedScenario):
    """Write M memories, and ask for the oldest, whose ISR is that of the scenario `all`."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _all_positions(keys)[..., : count_oldest(keys.shape[-2])]


def count_oldest(memories: int) -> int:
    """Return how many of the first memories that were written count as the oldest."""
    return max(1, memories // 64)


def _all_positions(keys: Tensor) -> Tensor:
    return torch.arange(keys.shape[-2]).expand(keys.shape[:-1])


SCENARIOS: dict[str, Scenario] = {
    "all": All(),
    "recent": Recent(),
    "overwrite": Overwrite(),
    "needles": Needles(),
}


def make_scenario(spec: str) -> Scenario:
    """Return a built-in scenario by name, or import one given as `module.Class[:option=value]`."""
    return SCENARIOS.get(spec) or plugins.make_plugin(Scenario, spec, list(SCENARIOS))


def require_questions(characters: int, asked: Tensor, scenario: str) -> None:
    """Raise `InputError` unless the scenario has a query for each pictured character."""
    if characters > len(asked):
        raise InputError(
            f"the scenario {scenario} asks for {len(asked)} of the memories, so at most "
            f"{len(asked)} different characters can be pictured, not {characters}"
        )
