"""One HTML page that needs no other file, no network and no server."""

import math
from collections.abc import Sequence
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.text import Text

from toyformer.reporting.columns import COLUMNS
from toyformer.reporting.figures.palette import is_dark
from toyformer.reporting.figures.pictures import Recalls, data_address, glyph_address, mark_of
from toyformer.reporting.figures.selection import LineSelection
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.styles import PHONE
from toyformer.reporting.page import explanations
from toyformer.reporting.tables import axis_of
from toyformer.reporting.view import View
from toyformer.runs.results import Ink, Results
from toyformer.support.paths import cut_paths_in

SMALLEST_TEXT, USUAL_TEXT = 11, 16
"""Pixels. A figure is shown at the width that gives its smallest text a size between these."""
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("toyformer", ""), autoescape=True, trim_blocks=True
)
"""They escape whatever a user typed."""


def report_page(sections: Sequence[tuple[Results, View]], lines: LineSelection) -> str:
    """A section for each of these results, whose figures have been written."""
    return TEMPLATES.get_template("reporting/page/report.html").render(
        sections=[_section(lines.shown(results), view) for results, view in sections]
    )


def _section(results: Results, view: View) -> dict[str, Any]:
    slider, counts, axis = None, [], ""
    if results.summary.get("animations"):
        recalls = Recalls(results)
        counts = recalls.counts
        column = axis_of(results.table)
        slider = _slider(recalls, column, results.pictures["stored"].shape[-1])
        axis = COLUMNS[column].axis

    figures: list[dict[str, Any]] = []
    for name, narrow in view.draw(results, PHONE).items():
        wide = results.figures[name]
        drawings = {
            "wide": _drawing(wide, (results.folder / f"{name}.svg").read_bytes(), axis, counts),
            "phone": _drawing(narrow, narrow.render("svg"), axis, counts),
        }
        figures.append({"name": name, "drawn": wide, "drawings": drawings})
    figures.sort(key=lambda figure: not figure["drawings"]["wide"]["markers"])  # near the slider

    table = view.table(results)
    return {
        "title": view.title,
        "about": explanations.about_run(results, view),
        "table": table,
        "slider": slider,
        "figures": figures,
        "stores": cut_paths_in(explanations.about_stores(results)),
        "columns": explanations.about_columns(results, table[0]),
        **cut_paths_in({"notes": results.notes, **results.origin}),
    }


def _slider(recalls: Recalls, axis: str, glyph_width: int) -> dict[str, Any]:
    """What was stored, and what each store recalled at each count, as it was saved."""
    cards = [(title, [_frame(own)]) for title, own in recalls.references.items()]
    for label, own in recalls.drawn.items():
        cards.append((label, [_frame(own.get(count)) for count in recalls.counts]))
    tall, wide = recalls.wanted.shape
    shape = max(1, 0.6 * wide / glyph_width, 0.75 * wide / tall)
    counts = [f"{count:,}" for count in recalls.counts]
    return {"name": axis, "counts": counts, "cards": cards, "shape": f"{shape:.2f}"}


def _frame(picture: Ink | None) -> tuple[str, str] | None:
    return None if picture is None else (glyph_address(picture), mark_of(picture))


def _drawing(figure: Figure, svg: bytes, axis: str, counts: list[int]) -> dict[str, Any]:
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    smallest = min((float(text.get_fontsize()) for text in texts), default=USUAL_TEXT)
    in_letters = 72 * figure.get_figwidth() / smallest
    return {
        "address": data_address(svg, "svg+xml"),
        "least": math.ceil(SMALLEST_TEXT * in_letters),
        "most": math.ceil(USUAL_TEXT * in_letters),
        "light": not is_dark(figure.get_facecolor()),
        "markers": [_marker(a, counts) for a in figure.axes if counts and a.get_xlabel() == axis],
    }


def _marker(axes: Axes, counts: list[int]) -> dict[str, Any]:
    """Where a line across these axes lies for each count, in shares of the whole picture."""
    box = axes.get_position()
    low, high = axes.get_xlim()
    to_figure = axes.get_xaxis_transform() + axes.figure.transFigure.inverted()
    lefts = [
        f"{to_figure.transform((count, 0))[0]:.2%}" if low <= count <= high else ""
        for count in counts
    ]
    return {"top": f"{1 - box.y1:.2%}", "height": f"{box.height:.2%}", "lefts": lefts}
