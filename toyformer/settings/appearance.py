"""The flags that say how figures look, and what they show."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from toyformer.settings import flags
from toyformer.settings.validation import Settings, flatten
from toyformer.stores import Store, name_of


class Appearance(Settings):
    """They change no result."""

    style: Annotated[flags.Text, flags.READS_FILE] = "screen"
    """the figures' look: screen, paper, slide, dark, or a .mplstyle file"""
    figure_width: Annotated[flags.Number, Field(gt=0, le=50)] | None = None
    """the figures' width in inches (default: the style's own)"""


def _as_items(given: Any) -> Any:
    """A line's name may hold commas and spaces, so the text is not split here."""
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in flatten(given).items()]
    return [given] if isinstance(given, str) else given


def _as_names(given: Any) -> Any:
    items = given if isinstance(given, list | tuple) else [given]
    return [name_of(item) if isinstance(item, Store | type) else item for item in items]


Pairs = Annotated[tuple[str, ...], BeforeValidator(_as_items)]


class Selection(Settings):
    """Which lines and panels are shown, and under which names. The saved numbers stay whole."""

    stores: Annotated[tuple[str, ...], BeforeValidator(_as_names)] | None = None
    """the lines to show, in this order (default: all)"""
    labels: Pairs | None = None
    """new names for lines, each as NAME=TEXT"""
    colors: Pairs | None = None
    """colours for lines, each as NAME=COLOR, such as outer=teal or 'outer=#0072b2'"""
    panels: flags.Several[str] | None = None
    """the curves' panels, such as isr identified exact"""
