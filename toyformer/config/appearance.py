"""The flags that control how figures look and what they show."""

from typing import Annotated, Literal

from pydantic import Field

from toyformer.config import flags
from toyformer.config.validation import Settings

STYLES = {"screen": [], "paper": ["paper"], "slide": ["slide"], "dark": ["slide", "dark"]}
"""The sheets that each style lays over screen.mplstyle."""
Against = Literal["dim", "state", "parameters"]
Measure = Literal["capacity", "identified", "exact", "score"]


class Appearance(Settings):
    """Figure style options, which do not affect any result."""

    style: Annotated[flags.Text, flags.READS_FILE] = "screen"
    """the figures' look: screen, paper, slide, dark, or a .mplstyle file"""
    figure_width: Annotated[flags.Number, Field(gt=0, le=50)] | None = None
    """the figures' width in inches (default: the style's own)"""


class Selection(Settings):
    """Which lines and panels are shown, and under which names. Saved results are unaffected."""

    stores: flags.UnsplitListOf[flags.LayerName] | None = None
    """the lines to show, in this order (default: all)"""
    labels: flags.Pairs | None = None
    """new names for lines, each as NAME=TEXT"""
    colors: flags.Pairs | None = None
    """colours for lines, each as NAME=COLOR, such as outer=teal or 'outer=#0072b2'"""
    panels: flags.ListOf[str] | None = None
    """the metrics to plot as curves, such as isr identified exact"""
    against: Against | None = None
    """the x axis of the figure `scaling`: dim, state or parameters (default: what was varied)"""
    measure: Measure | None = None
    """the y axis of the figure `scaling`: capacity, identified, exact or score (default: capacity,
    or identified if the ranking is not ordered by capacity)"""
