"""What a tab shows: glyphs or a chart, its captions, and the command that draws the same."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.errors import InputError, one_line
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.titles import memories_text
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
    """It has cards or a chart or, after bad input, only its problems."""

    heading: str = ""
    conditions: str = ""
    """Those of the cards. A chart's title has its own."""
    cards: list[Card] = field(default_factory=list)
    words: list[int] | None = None
    """How many of a card's glyphs each word has."""
    chart: Callable[[], Figure] | None = None
    """Draws it in the style that is current, since the page and the download have their own."""
    captions: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    demo: str = ""
    """The demo that draws the same when it is given `flags`, if any does."""
    flags: dict[str, Any] = field(default_factory=dict)
    about_command: str = "This command draws the same:"
    under_pad: Ink | None = None
    """The glyph to rub out."""

    def drawn_by(self, demo: str, **flags: Any) -> None:
        """Name the command that draws the same."""
        self.demo = demo
        self.flags |= flags

    def among(self, context: AppContext, choices: Choices, fewest: int = 1) -> int:
        """The nearest possible number of memories, which the heading and the flags then give."""
        asked, most = choices.memories, context.most_memories(choices.tab)
        if not asked or asked < 1:
            raise InputError(f"Memories must be a number from 1 to {most:,}")
        asked = round(asked)
        count = max(min(asked, most), fewest)
        self.flags["memories"] = (count,)
        self.heading = f"Among {memories_text(count)}"
        if count != asked:
            self.heading += f", the {'most' if count < asked else 'fewest'} possible here"
        return count

    def of_each_store(self, names: Collection[str], measure: Callable[[str], T]) -> dict[str, T]:
        """Measure the stores one by one, so that one that fails costs only its own part.

        The command is given those that did not fail.
        """
        if not names:
            raise InputError("choose at least one store")
        measured = {}
        for name in names:
            try:
                _require_finite(name)
                measured[name] = measure(name)
            except Exception as error:  # a user's own store may raise anything
                self.problems.append(f"Cannot show {name}: {one_line(error).rstrip('.')}.")
        if not measured:
            raise InputError(" ".join(self.problems).removesuffix("."))
        self.flags["stores"] = list(measured)
        return measured


@functools.cache
def _require_finite(name: str) -> None:
    """The measurements would report NaN as a very large ISR."""
    keys = unit_vectors(generator("probe"), 16, 4)
    if not make_store(name).recall(keys, keys, keys).isfinite().all():
        raise InputError("its recall holds NaN or infinity")
