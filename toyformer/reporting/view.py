"""How results are shown. A command's script declares its own, as `VIEW`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from toyformer import cli
from toyformer.files import write_atomically
from toyformer.reporting import curves, glyph_figures, tables
from toyformer.reporting.animation import recall_animation
from toyformer.reporting.style import Figure, house_style
from toyformer.results import Results

ANIMATION = "animation.gif"
Figures = Iterable[tuple[str, Figure]]


class View(NamedTuple):
    """A heading, the figures by name, and the short table for the terminal and the report."""

    title: str
    figures: Callable[[Results], Figures]
    table: Callable[[Results], tables.Table] = lambda results: ([], [])


def recall_figures(results: Results) -> Figures:
    """The glyphs as they were drawn, their curves and, for a ranking, what the state buys."""
    yield "grid", glyph_figures.recall_grid(results)
    yield "curves", curves.recall_curves(results)
    sized = [e for e in results.summary.get("ranking", []) if e["seeds"] and e["state_size"] > 0]
    if len(sized) > 1:
        yield "state", curves.state_chart(sized)


def view_of(results: Results) -> View:
    """The view of the command that made these results."""
    if results.kind == "models":
        return View("Trained models", recall_figures, tables.ranking)
    view: View = cli.load(cli.full_name(results.kind)).VIEW
    return view


def write_figures(results: Results, folder: Path) -> list[str]:
    """Draw the figures into `results.figures`, save each in three formats, and name the files."""
    with house_style():
        results.figures = {} if results.table.empty else dict(view_of(results).figures(results))
    files = {
        f"{name}.{kind}": figure.render(kind)
        for name, figure in results.figures.items()
        for kind in ("png", "svg", "pdf")
    }
    if "animations" in results.summary:
        files[ANIMATION] = recall_animation(results)
    for name, data in files.items():
        write_atomically(folder / name, data)
    return list(files)


def pictures_among(files: list[str]) -> list[str]:
    """The files to show, one for each figure."""
    return [name for name in files if name.endswith((".png", ".gif")) and "/" not in name]
