"""The flags that say how figures look."""

from typing import Annotated

from pydantic import Field

from toyformer.settings import flags
from toyformer.settings.validation import Settings


class Appearance(Settings):
    """They change no result."""

    style: flags.Text = "screen"
    """the figures' look: screen, paper, slide, dark, or a .mplstyle file"""
    figure_width: Annotated[flags.Number, Field(gt=0, le=50)] | None = None
    """the figures' width in inches (default: the style's own)"""
