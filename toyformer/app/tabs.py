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

DRAWING_LOCK = threading.Lock()
"""Hold this to measure or draw: matplotlib's settings and torch's thread count are global."""


class Tab(NamedTuple):
    """A tab, or one mode of the Recall tab."""

    draw: Callable[[Picture, AppContext, Choices], None]
    """This function fills in an empty picture."""
    controls: str
    """It reads these fields of `Choices`, separated by spaces. The page hides the others."""
    about: str


_ABOUT_ISR = (
    "The ISR is the length of a recall's interference divided by the length of its signal. A "
    "recall fails if its ISR is 1 or more."
)
_ABOUT_RECALL = (
    "Each glyph is stored under a random key. Yours are written first, so a store that forgets "
    f"loses them first. {_ABOUT_ISR} Each character is judged by the ISR of its own recall. "
    "“Taken for” names the glyph that is nearest to the recall, which is often still the right "
    "one when the ISR is above 1."
)
RECALL_MODES = {
    "typed": Tab(
        recall_tab.draw_typed_text, "mode text stores memories dim beta similarity", _ABOUT_RECALL
    ),
    "drawn": Tab(
        recall_tab.draw_sketch, "mode drawing stores memories dim beta similarity", _ABOUT_RECALL
    ),
    "rubbed": Tab(
        recall_tab.draw_rubbed_out,
        "mode text rubbed stores memories beta",
        "Each glyph is its own key, as in a Hopfield network. Rub out part of your first "
        "character, and what is left becomes the query, or cue. The recall is judged by its "
        "pixels, because similar glyphs count as interference even when they add up to the right "
        "picture.",
    ),
}
TABS = {
    "recall": RECALL_MODES["typed"],
    "weights": Tab(
        chart_tabs.draw_weights,
        "weighed memories dim beta similarity",
        "This tab shows a single recall, whose target was written half-way through the memories. "
        "A store that forgets therefore does better here than in Recall, where the target is the "
        f"oldest memory. {_ABOUT_ISR}",
    ),
    "interference": Tab(
        chart_tabs.draw_interference,
        "stores dim beta similarity",
        "Every memory that is stored adds interference to the recall of the others. A store's "
        "capacity is the number of memories at which its curve first reaches 1.",
    ),
    "capacity": Tab(
        chart_tabs.draw_capacity,
        "stores dim similarity",
        "A store's capacity is the number of memories at which the median ISR of its oldest "
        f"memories first reaches 1. {_ABOUT_ISR} This tab varies the key dimension d, so β "
        "follows it as √d, as in a transformer. The Interference tab gives the capacity at the "
        "slider's β.",
    ),
    "forgetting": Tab(
        chart_tabs.draw_forgetting,
        "text aged memories dim beta similarity",
        "A memory's age is the number of memories that were written after it. A store that "
        "forgets gives up its old memories to keep the new ones clear. An empty cell means that "
        "nothing is left of the memory.",
    ),
    "trained": Tab(
        trained_tab.draw_trained_models,
        "text memories",
        "Each trained model draws your characters. The capacity and the score come from its "
        "saved evaluation, and do not depend on this picture. The capacity is the number of "
        "memories at which its ISR first reaches 1. The score is the mean of the share of glyphs "
        "that it identified and the share that it drew exactly, over the tested numbers of "
        "memories.",
    ),
}


def selected_tab(choices: Choices) -> Tab:
    """Return the selected tab or, on the Recall tab, the selected mode."""
    return RECALL_MODES[choices.mode] if choices.tab == "recall" else TABS[choices.tab]


@torch.no_grad()
def draw_picture(context: AppContext, choices: Choices) -> Picture:
    """Draw the open tab's picture. Bad input becomes a message in the picture's place."""
    tab, picture = selected_tab(choices), Picture()
    try:
        tab.draw(picture, context, choices.validate(tab.controls.split()))
    except InputError as error:
        first, rest = str(error)[0], str(error)[1:]
        return Picture(problems=[f"{first.upper() if first.isascii() else first}{rest}."])
    return picture


def command_for(context: AppContext, picture: Picture) -> str:
    """Return the command that draws the same picture in the download's style, or else ""."""
    style = context.appearance.model_dump(exclude_defaults=True)
    return command_line(f"demo {picture.demo}", picture.flags | style) if picture.demo else ""
