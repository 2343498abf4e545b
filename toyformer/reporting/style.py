"""A figure that keeps the style it was made in, whatever the user's own matplotlib settings are."""

import contextlib
import io
import textwrap
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from unittest.mock import patch

import matplotlib
import matplotlib.figure
from fontTools.subset import Options
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from toyformer.reporting.palette import Look, foreground, grey, looks, red
from toyformer.reporting.styles import settings_for
from toyformer.settings import Appearance

__all__ = ["Figure", "Look", "em", "foreground", "grey", "house_style", "looks", "red", "wrapped"]

_current: ContextVar[Any] = ContextVar("settings", default=None)


@contextlib.contextmanager
def house_style(appearance: Appearance | None = None) -> Iterator[None]:
    """Make figures inside this. Without an appearance, it keeps the one in force, or `screen`."""
    with _using(settings_for(appearance) if appearance else _settings_in_force()):
        yield


def _settings_in_force() -> Any:
    return _current.get() or settings_for(Appearance())


@contextlib.contextmanager
def _using(settings: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if settings is not _current.get():
            stack.enter_context(matplotlib.rc_context(settings))
            stack.callback(_current.reset, _current.set(settings))
        yield


def _quick_font_subsets() -> contextlib.AbstractContextManager[Any]:
    """A PDF has no use for a font's layout tables, and reading them is most of its time."""
    unused = [*getattr(Options, "_drop_tables_default", []), "GSUB", "GPOS", "GDEF", "MATH", "kern"]
    return patch.object(Options, "_drop_tables_default", unused, create=True)


def em(size: float | str | None = None) -> float:
    """The font's size in inches: the unit of every length that must suit the text."""
    return FontProperties(size=size).get_size_in_points() / 72


def text_width(text: str, size: float | str | None = None) -> float:
    """The inches that the longest line of a text takes."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def wrapped(text: str, inches: float, size: float | str | None = None) -> str:
    """The text in lines of at most this width."""
    lines = text
    while text_width(lines, size) > inches and (letters := max(map(len, lines.split("\n")))) > 1:
        shorter = letters - 1 - letters // 20
        lines = "\n".join(textwrap.fill(line, shorter) for line in text.split("\n"))
    return lines


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook without pyplot, whose global state a library should not touch."""

    def __init__(
        self, width: float | None = None, height: float | None = None, layout: Any = "constrained"
    ) -> None:
        self._settings = _settings_in_force()
        self.title, self.caption = "", ""
        """What it shows, and how to read it. report.html prints the caption under the figure."""
        usual = self._settings["figure.figsize"]
        with _using(self._settings):
            super().__init__((width or usual[0], height or usual[1]), layout=layout)

    def describe(self, title: str, caption: str = "") -> float:
        """Give it a title, if the style has titles, and grow by the inches that are returned."""
        self.title, self.caption, size = title, caption, self._settings["figure.titlesize"]
        if not size:
            return 0
        lines = wrapped(title, self.get_figwidth() - 2 * em(), size)
        room = (1.2 * lines.count("\n") + 1.6) * em(size)
        self.grow(room)
        top = {} if self.get_layout_engine() else {"y": 1 - 0.4 * em(size) / self.get_figheight()}
        self.suptitle(lines, x=0.6 * em() / self.get_figwidth(), ha="left", **top)
        return room

    def grow(self, inches: float) -> None:
        """Make it taller. Its width is the user's choice."""
        self.set_size_inches(self.get_figwidth(), self.get_figheight() + inches)

    def draw(self, renderer: Any) -> None:
        with _using(self._settings):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _using(self._settings), _quick_font_subsets():
            # Unifont is no TrueType font, so in a PDF its letters must be shapes.
            letters = get_font(findfont("DejaVu Sans")).get_charmap()
            for text in self.findobj(Text):
                if any(ord(char) not in letters for char in text.get_text().replace("\n", "")):
                    text.set_path_effects([Normal()])
            super().savefig(*arguments, **options)

    def render(self, kind: str) -> bytes:
        """The figure as `png`, `svg` or `pdf`, with no date in it, so that a seed repeats it."""
        undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
        file = io.BytesIO()
        with _using(self._settings):
            if engine := self.get_layout_engine():
                engine.execute(self)
                self.set_layout_engine(None)  # or each format would lay it out, and draw it twice
            self.savefig(file, format=kind, metadata=undated.get(kind), **quick)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")
