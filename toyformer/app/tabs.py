"""The table of tabs: what each draws, which controls it uses, and how to read it."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import torch

from toyformer.app import chart_tabs, recall_tab, trained_tab
from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Picture
from toyformer.errors import InputError
from toyformer.support.console import command_line

one_at_a_time = threading.Lock()
"""Hold it to measure or draw: matplotlib's settings and torch's thread count are global."""


class Tab(NamedTuple):
    """A tab, or one mode of the Recall tab."""

    draw: Callable[[Picture, AppContext, Choices], None]
    """Fills in an empty picture."""
    controls: str
    """The fields of `Choices` that it reads, with spaces between. The page hides the others."""
    about: str


_ISR = (
    "ISR is interference over signal: how much of a recall is other memories, over how much is the "
    "wanted one. Recall fails past 1."
)
_RECALL = (
    "Each glyph is stored under a random key, and yours is then asked for by its key. It is "
    f"written first, so a store that forgets loses it first. {_ISR} “Taken for” names the glyph "
    "that is nearest to the recall, which is often still the right one when the ISR is above 1."
)
RECALL_MODES = {
    "typed": Tab(recall_tab.typed, "mode text stores memories dim beta similarity", _RECALL),
    "drawn": Tab(recall_tab.drawn, "mode drawing stores memories dim beta similarity", _RECALL),
    "rubbed": Tab(
        recall_tab.rubbed,
        "mode text rubbed stores memories beta",
        "Each glyph is its own key. Rub out part of your first character: what is left, the cue, "
        "is the query. The recall is judged by its pixels and not by its ISR, since similar "
        "glyphs count as interference, yet can add up to the right picture.",
    ),
}
TABS = {
    "recall": RECALL_MODES["typed"],
    "weights": Tab(
        chart_tabs.weights,
        "weighed memories dim beta similarity",
        "Here the target is written half-way. In Recall it is written first, so a store that "
        f"forgets does worse there. {_ISR}",
    ),
    "interference": Tab(
        chart_tabs.interference,
        "stores dim beta similarity",
        "Each memory adds to the interference in every other's recall.",
    ),
    "capacity": Tab(
        chart_tabs.capacity,
        "stores dim similarity",
        f"A store's capacity is the number of memories at which its ISR reaches 1. {_ISR} For a "
        "store that forgets, this ISR takes all ages together, and the newest count most: the "
        "Forgetting tab shows how many it really keeps.",
    ),
    "forgetting": Tab(
        chart_tabs.forgetting,
        "text aged memories dim similarity",
        "A memory's age is the number of memories that were written after it. A store that "
        "forgets gives up its old memories to keep the new ones clear. An empty cell is a "
        "memory of which nothing is left.",
    ),
    "trained": Tab(
        trained_tab.trained,
        "text memories",
        "The models are ranked by their saved score: the mean of the share of glyphs that they "
        "identified and the share that they drew exactly, over all numbers of memories.",
    ),
}


def open_tab(choices: Choices) -> Tab:
    """The tab or, for Recall, the mode."""
    return RECALL_MODES[choices.mode] if choices.tab == "recall" else TABS[choices.tab]


@torch.no_grad()
def picture_for(context: AppContext, choices: Choices) -> Picture:
    """Bad input becomes a message in the picture's place, and the app goes on."""
    tab, picture = open_tab(choices), Picture()
    try:
        tab.draw(picture, context, choices.validated(tab.controls.split()))
    except InputError as error:
        first, rest = str(error)[0], str(error)[1:]
        return Picture(problems=[f"{first.upper() if first.isascii() else first}{rest}."])
    return picture


def command_for(context: AppContext, picture: Picture) -> str:
    """The command that draws the same, in the style of the download, or nothing."""
    style = context.appearance.model_dump(exclude_defaults=True)
    return command_line(f"demo {picture.demo}", picture.flags | style) if picture.demo else ""
