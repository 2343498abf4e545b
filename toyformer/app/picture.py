"""What a tab shows: glyphs or a chart, its captions, and the command that draws the same."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.errors import InputError, one_line_message
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.titles import format_memories
from toyformer.runs.results import Ink
from toyformer.stores import make_store
from toyformer.support.randomness import generator, unit_vectors

T = TypeVar("T")


class Card(NamedTuple):
    """Glyphs with a title above them and captions below."""

    title: str
    glyphs: Ink
    captions: Sequence[str] = ()
    failing: bool = False


@dataclass
class Picture:
    """The content of a tab: cards or a chart or, after bad input, only the problems."""

    heading: str = ""
    conditions: str = ""
    """These are the conditions of the cards. A chart has its own in its title."""
    cards: list[Card] = field(default_factory=list)
    words: list[int] | None = None
    """These are the lengths of the words that a card's glyphs form."""
    chart: Callable[[], Figure] | None = None
    """This draws the chart in the current style, since the page and the download differ."""
    captions: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    demo: str = ""
    """This demo, if there is one, draws the same picture when it is given `flags`."""
    flags: dict[str, Any] = field(default_factory=dict)
    command_note: str = "This command draws the same picture:"
    pad_background: Ink | None = None
    """This is the glyph to rub out, which is shown behind the pad."""

    def set_command(self, demo: str, **flags: Any) -> None:
        """Record the demo and the flags that draw the same picture."""
        self.demo = demo
        self.flags |= flags

    def resolve_memories(self, context: AppContext, choices: Choices, fewest: int = 1) -> int:
        """Clamp the number of memories to what is possible, record it, and return it.

        The heading and the command's flags both give the clamped number.
        """
        requested, limit = choices.memories, context.max_memories(choices.tab)
        if not requested or requested < 1:
            raise InputError(f"Memories must be a number from 1 to {limit:,}")
        requested = round(requested)
        count = max(min(requested, limit), fewest)
        self.flags["memories"] = (count,)
        self.heading = f"Among {format_memories(count)}"
        if count != requested:
            self.heading += f", the {'most' if count < requested else 'fewest'} possible here"
        return count

    def measure_each_store(
        self, names: Collection[str], measure: Callable[[str], T]
    ) -> dict[str, T]:
        """Measure the stores one by one, so that one that fails does not hide the others.

        The command's flags list only the stores that did not fail.
        """
        if not names:
            raise InputError("choose at least one store")
        by_store = {}
        for name in names:
            try:
                _require_finite(name)
                by_store[name] = measure(name)
            except Exception as error:  # a user's own store may raise anything
                self.problems.append(f"Cannot show {name}: {one_line_message(error).rstrip('.')}.")
        if not by_store:
            raise InputError(" ".join(self.problems).removesuffix("."))
        self.flags["stores"] = list(by_store)
        return by_store


@functools.cache
def _require_finite(name: str) -> None:
    """Raise an error if the store recalls NaN, which would be reported as a very large ISR."""
    keys = unit_vectors(generator("probe"), 16, 4)
    if not make_store(name).recall(keys, keys, keys).isfinite().all():
        raise InputError("its recall contains NaN or infinity")
