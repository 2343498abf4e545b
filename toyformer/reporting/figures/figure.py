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
from toyformer.reporting.figures.styles import rc_params_for, rc_params_to_dict

FontSize = float | str
"""A font size is a number of points, or a name such as `medium`."""


def figure_style(appearance: Appearance, *sheets: str) -> AbstractContextManager[None]:
    """Return a context that gives figures this appearance, overlaid with built-in `sheets`."""
    return rc_context(rc_params_for(appearance, *sheets))


def em(size: FontSize | None = None) -> float:
    """Return the font size in inches, which is the unit of every length that must suit the text."""
    return FontProperties(size=size).get_size_in_points() / 72


def text_width(text: str, size: FontSize | None = None) -> float:
    """Return the width of the text's longest line, in inches."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def wrap_text(text: str, inches: float, size: FontSize | None = None) -> str:
    """Wrap the text into lines that are at most this many inches wide."""
    lines = text
    while text_width(lines, size) > inches and (letters := max(map(len, lines.split("\n")))) > 1:
        shorter = letters - 1 - letters // 20
        lines = "\n".join(textwrap.fill(line, shorter) for line in text.split("\n"))
    return lines


def balanced_columns(count: int, max_columns: int) -> int:
    """Return how many of `count` items to put in a row so that the last row is not nearly empty."""
    rows = math.ceil(count / max(1, max_columns))
    return math.ceil(count / rows)


class Figure(matplotlib.figure.Figure):
    """A figure that shows in a notebook without pyplot, whose global state is the user's."""

    def __init__(self, layout: Any = "constrained") -> None:
        super().__init__(layout=layout)
        FigureCanvasAgg(self)  # this canvas measures text without drawing the figure
        self._rc_params = rc_params_to_dict(rcParams)
        self.title = ""
        self.caption = ""
        """This says how to read the figure. report.html prints it underneath."""
        self._title_height = 0.0

    def set_title_and_caption(self, title: str, caption: str = "") -> None:
        """Set the title and caption. The title is drawn only if the style has titles."""
        self.title = title
        self.caption = caption
        if size := rcParams["figure.titlesize"]:
            self.write_above(title, size)

    def write_above(self, text: str, size: FontSize) -> None:
        """Write the text in the title's place, and make the figure taller to fit it."""
        lines = wrap_text(text, self.get_figwidth() - 2 * em(), size)
        text_height = (1.2 * lines.count("\n") + 1.6) * em(size)
        self.add_height(text_height - self._title_height)
        self._title_height = text_height
        top = None
        if not self.get_layout_engine():  # a grid of glyphs, whose axes fill it and count inches
            self.axes[0].set_ylim(top=-text_height)
            top = 1 - 0.4 * em(size) / self.get_figheight()
        self.suptitle(lines, x=0.6 * em() / self.get_figwidth(), y=top, ha="left", size=size)

    def add_height(self, inches: float) -> None:
        """Make the figure taller. Its width is the user's choice, and never changes."""
        self.set_figheight(self.get_figheight() + inches)

    def draw(self, renderer: Any) -> None:
        with rc_context(self._rc_params):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(self._rc_params):
            # Unifont is no TrueType font, so in a PDF its letters must be shapes.
            letters = get_font(findfont("DejaVu Sans")).get_charmap()
            for text in self.findobj(Text):
                if any(ord(char) not in letters for char in text.get_text().replace("\n", "")):
                    text.set_path_effects([Normal()])
            super().savefig(*arguments, **options)

    def render(self, kind: str) -> bytes:
        """Return the figure as `png`, `svg` or `pdf`, with no date, so that it is reproducible."""
        no_date = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        fast_png = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
        file = io.BytesIO()
        with rc_context(self._rc_params):
            if engine := self.get_layout_engine():
                engine.execute(self)
                self.set_layout_engine(None)  # or each format would lay it out, and draw it twice
            self.savefig(file, format=kind, metadata=no_date.get(kind), **fast_png)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")
