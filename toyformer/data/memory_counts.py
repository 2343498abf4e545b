"""Choosing the numbers of memories to evaluate at."""

import itertools
import math
from collections.abc import Sequence

from toyformer.errors import InputError


def doubling_grid(first: int, last: int) -> list[int]:
    """Return first, 2·first, 4·first and so on, up to `last`."""
    return [first << power for power in range((last // first).bit_length())]


def choose_memory_counts(
    requested: Sequence[int] | None, first: int, last: int, glyphs: int, kind: str
) -> list[int]:
    """Return the requested counts, or else a default grid that fits the number of glyphs.

    Requesting more memories than there are glyphs is an error.
    """
    if requested:
        require_enough_items(max(requested), glyphs, kind)
        return list(requested)
    last = min(last, glyphs)
    grid = doubling_grid(first if last >= 4 * first else min(2, last), last)
    return grid if len(grid) > 4 else sorted({*grid, last})


def require_enough_items(memories: int, available_count: int, kind: str) -> None:
    """Raise `InputError` if there are fewer glyphs or keys than the memories need."""
    if memories > available_count:
        raise InputError(
            f"{memories:,} memories were asked for, but there are only {available_count:,} "
            f"{kind}: ask for at most {available_count:,}"
        )


def counts_with_room_for(count: int, memories: list[int], asked: bool) -> list[int]:
    """Return the memory counts that are large enough to hold `count` pictured characters.

    If the user `asked` for these counts, one that is too small is an error.
    """
    if asked and memories[0] < count:
        raise InputError(
            f"{count} characters do not fit in {memories[0]} memories, since each needs "
            f"one: ask for at least {count} memories, or picture fewer characters"
        )
    return [m for m in memories if m >= count] or [count]


def interpolate_counts(memories: Sequence[int], per_doubling: int = 2) -> list[int]:
    """Return a finer geometric grid of memory counts, for the frames of an animation."""
    frames = set(memories)
    for low, high in itertools.pairwise(memories):
        steps = math.ceil(per_doubling * math.log2(high / low))
        frames.update(round(low * (high / low) ** (step / steps)) for step in range(steps))
    return sorted(frames)
