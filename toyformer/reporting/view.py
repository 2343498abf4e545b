"""How results are shown. A command's script declares its own, as `VIEW`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from toyformer import cli
from toyformer.files import write_atomically
from toyformer.reporting import curves, exports, glyph_figures, model_charts, tables
from toyformer.reporting.animation import recall_animation
from toyformer.reporting.palette import settled
from toyformer.reporting.selection import Lines
from toyformer.reporting.style import Figure, house_style
from toyformer.results import Results
from toyformer.settings import Appearance

ANIMATION = "animation.gif"
RANKINGS = {"ranking.tex": exports.latex, "ranking.md": exports.markdown}
Figures = Iterable[tuple[str, Figure]]


class View(NamedTuple):
    """A heading, the figures by name, and the short table for the terminal and the report."""

    title: str
    figures: Callable[[Results], Figures]
    table: Callable[[Results], tables.Table] = lambda results: ([], [])
    animation: Callable[[Results], bytes] = recall_animation
    """The GIF, for results that hold recall pictures."""
    axis: str = "memories"
    """The column that those pictures follow, and with them the report's slider."""


def recall_figures(results: Results) -> Figures:
    """The glyphs as they were drawn, their curves and, for a ranking, what the state buys."""
    if results.summary.get("animations"):
        yield "grid", glyph_figures.recall_grid(results)
    yield "curves", curves.recall_curves(results)
    sized = [e for e in results.summary.get("ranking", []) if e["seeds"] and e["state_size"] > 0]
    if len(sized) > 1:
        yield "state", model_charts.state_chart(sized)
    if results.kind == "models" and results.table["memories"].max() >= model_charts.LONG_CONTEXT:
        yield "long-context", model_charts.long_context_chart(results.table)


def view_of(results: Results) -> View:
    """The view of the command that made these results."""
    if results.kind == "models":
        return View("Trained models", recall_figures, tables.ranking)
    view: View = cli.load(cli.full_name(results.kind)).VIEW
    return view


def draw(results: Results, appearance: Appearance, lines: Lines) -> dict[str, Figure]:
    """The figures by name."""
    shown = lines.shown(results)
    with house_style(appearance), settled(lines.looks(results)):
        return {} if shown.table.empty else dict(view_of(results).figures(shown))


def write_figures(
    results: Results, folder: Path, appearance: Appearance, lines: Lines
) -> list[str]:
    """Draw the figures into `results.figures`, save them and any ranking, and name the files."""
    results.figures, shown = draw(results, appearance, lines), lines.shown(results)
    # A comparison's models need only what W&B shows, since `report` can draw the rest.
    brief = results.summary.get("member") and "store" in results.summary
    files: dict[str, bytes | str] = {
        f"{name}.{kind}": figure.render(kind)
        for name, figure in results.figures.items()
        for kind in (("png",) if brief else ("png", "svg", "pdf"))
    }
    if shown.summary.get("animations"):
        with house_style(appearance):
            files[ANIMATION] = view_of(results).animation(shown)
    if "ranking" in results.summary and not brief:
        files |= {name: write(tables.ranking(shown)) for name, write in RANKINGS.items()}
    for name, data in files.items():
        write_atomically(folder / name, data)
    return list(files)


def pictures_among(files: list[str]) -> list[str]:
    """The files to show, one for each figure."""
    return [name for name in files if name.endswith((".png", ".gif")) and "/" not in name]
