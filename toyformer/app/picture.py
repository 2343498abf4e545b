"""What a tab shows: glyphs or a chart, its captions, and the command that draws the same."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import pandas as pd

from toyformer.errors import InputError, one_line
from toyformer.randomness import generator, unit_vectors
from toyformer.reporting.figures.pictures import Ink
from toyformer.reporting.figures.style import Figure
from toyformer.results import Results
from toyformer.stores import make_store

T = TypeVar("T")
MOST_MEMORIES = 4096
"""For the tabs whose work would not otherwise follow a slider."""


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
    cards: list[Card] = field(default_factory=list)
    words: list[int] | None = None
    """How many of a card's glyphs each word has."""
    chart: Callable[[], Figure] | None = None
    """Draws it in the style that is current, since the page and the download have their own."""
    caption: str = ""
    problems: list[str] = field(default_factory=list)
    demo: str = ""
    """The demo that draws the same when it is given `flags`, if any does."""
    flags: dict[str, Any] = field(default_factory=dict)
    about_command: str = "This command draws the same:"
    under_pad: Ink | None = None
    """The glyph to rub out."""

    def drawn_by(self, demo: str, **flags: Any) -> Self:
        """Name the command that draws the same."""
        self.demo = demo
        self.flags |= flags
        return self

    def among(self, asked: int, most: int, fewest: int = 1) -> int:
        """The nearest possible number of memories, which the heading then gives."""
        count = max(min(asked, most), fewest)
        self.heading = f"Among {count:,} {'memory' if count == 1 else 'memories'}"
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
                keys = unit_vectors(generator("probe"), 16, 4)
                # The measurements would report NaN as a very large ISR.
                if not make_store(name).recall(keys, keys, keys).isfinite().all():
                    raise InputError("its recall holds NaN or infinity")
                measured[name] = measure(name)
            except Exception as error:  # a user's own store may raise anything
                self.problems.append(f"Cannot show {name}: {one_line(error).rstrip('.')}.")
        if not measured:
            raise InputError(" ".join(self.problems).removesuffix("."))
        self.flags["stores"] = list(measured)
        return measured


def joined(each: dict[str, Results]) -> Results:
    """The results of single stores, as if they had been measured together."""
    parts = list(each.values())
    table = pd.concat([part.table for part in parts], ignore_index=True)
    pictures = {name: array for part in parts for name, array in part.pictures.items()}
    return Results(parts[0].kind, table, pictures, parts[0].summary | {"animations": list(each)})
