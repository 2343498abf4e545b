"""A figure that keeps the style it was made in, whatever the user's own matplotlib settings are."""

import io
import math
import textwrap
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.figure
from matplotlib import rc_context, rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from toyformer.config import Appearance
from toyformer.reporting.figures.styles import plain_dict, settings_for

FontSize = float | str
"""In points, or a name such as `medium`."""


def house_style(appearance: Appearance, *sheets: str) -> AbstractContextManager[None]:
    """Make figures inside this. The built-in `sheets` are laid over the style."""
    return rc_context(settings_for(appearance, *sheets))


def em(size: FontSize | None = None) -> float:
    """The font's size in inches: the unit of every length that must suit the text."""
    return FontProperties(size=size).get_size_in_points() / 72


def text_width(text: str, size: FontSize | None = None) -> float:
    """The inches that the longest line of a text takes."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def wrapped(text: str, inches: float, size: FontSize | None = None) -> str:
    """The text in lines of at most this width."""
    lines = text
    while text_width(lines, size) > inches and (letters := max(map(len, lines.split("\n")))) > 1:
        shorter = letters - 1 - letters // 20
        lines = "\n".join(textwrap.fill(line, shorter) for line in text.split("\n"))
    return lines


def evenly(count: int, most: int) -> int:
    """How many of so many things to put in a row, so that the last row is not nearly empty."""
    rows = math.ceil(count / max(1, most))
    return math.ceil(count / rows)


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook without pyplot, whose global state a library should not touch."""

    def __init__(self, layout: Any = "constrained") -> None:
        super().__init__(layout=layout)
        FigureCanvasAgg(self)  # which measures text without drawing the figure
        self._settings = plain_dict(rcParams)
        self.title = ""
        self.caption = ""
        """How to read it. report.html prints this under the figure."""
        self._headroom = 0.0

    def describe(self, title: str, caption: str = "") -> None:
        """Give it a title, which is drawn if the style has titles."""
        self.title = title
        self.caption = caption
        if size := rcParams["figure.titlesize"]:
            self.write_above(title, size)

    def write_above(self, text: str, size: FontSize) -> None:
        """Put this in the title's place, and grow to make room for it."""
        lines = wrapped(text, self.get_figwidth() - 2 * em(), size)
        room = (1.2 * lines.count("\n") + 1.6) * em(size)
        self.grow(room - self._headroom)
        self._headroom = room
        top = None
        if not self.get_layout_engine():  # a grid of glyphs, whose axes fill it and count inches
            self.axes[0].set_ylim(top=-room)
            top = 1 - 0.4 * em(size) / self.get_figheight()
        self.suptitle(lines, x=0.6 * em() / self.get_figwidth(), y=top, ha="left", size=size)

    def grow(self, inches: float) -> None:
        """Make it taller. Its width is the user's choice."""
        self.set_figheight(self.get_figheight() + inches)

    def draw(self, renderer: Any) -> None:
        with rc_context(self._settings):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(self._settings):
            # Unifont is no TrueType font, so in a PDF its letters must be shapes.
            letters = get_font(findfont("DejaVu Sans")).get_charmap()
            for text in self.findobj(Text):
                if any(ord(char) not in letters for char in text.get_text().replace("\n", "")):
                    text.set_path_effects([Normal()])
            super().savefig(*arguments, **options)

    def render(self, kind: str) -> bytes:
        """The figure as `png`, `svg` or `pdf`, with no date in it, so that a seed repeats it."""
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        quick = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
        file = io.BytesIO()
        with rc_context(self._settings):
            if engine := self.get_layout_engine():
                engine.execute(self)
                self.set_layout_engine(None)  # or each format would lay it out, and draw it twice
            self.savefig(file, format=kind, metadata=undated.get(kind), **quick)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")
