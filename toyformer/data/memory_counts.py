"""Which numbers of memories to try."""

import itertools
import math
from collections.abc import Sequence

from toyformer.errors import InputError


def doubling(first: int, last: int) -> list[int]:
    """first, 2·first, 4·first, ... up to `last`."""
    return [first << power for power in range((last // first).bit_length())]


def fitted(asked: Sequence[int] | None, first: int, last: int, glyphs: int, kind: str) -> list[int]:
    """What was asked for, if there are glyphs enough, or else the default shrunk to fit."""
    if asked:
        require_enough(max(asked), glyphs, kind)
        return list(asked)
    last = min(last, glyphs)
    grid = doubling(first if last >= 4 * first else min(2, last), last)
    return grid if len(grid) > 4 else sorted({*grid, last})


def require_enough(memories: int, supply: int, kind: str) -> None:
    if memories > supply:
        raise InputError(
            f"{memories:,} memories were asked for, and there are {supply:,} {kind}: "
            f"ask for at most {supply:,}"
        )


def with_room_for(count: int, memories: list[int], asked: bool) -> list[int]:
    """The numbers of memories that can hold all the pictured characters at once."""
    if asked and memories[0] < count:
        raise InputError(
            f"{count} characters cannot be among {memories[0]} memories, since each takes "
            f"one: ask for at least {count} memories, or picture fewer characters"
        )
    return [m for m in memories if m >= count] or [count]


def with_steps_between(memories: Sequence[int], per_doubling: int = 2) -> list[int]:
    """A finer grid, for an animation."""
    frames = set(memories)
    for low, high in itertools.pairwise(memories):
        steps = math.ceil(per_doubling * math.log2(high / low))
        frames.update(round(low * (high / low) ** (step / steps)) for step in range(steps))
    return sorted(frames)
