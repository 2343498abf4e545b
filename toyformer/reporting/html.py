"""One HTML page that needs no other file, no network and no server."""

import base64
import functools
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.text import Text

from toyformer.reporting import explanations
from toyformer.reporting.animation import enlarged
from toyformer.reporting.axes import axis_name
from toyformer.reporting.glyph_figures import references
from toyformer.reporting.glyph_grid import Ink
from toyformer.reporting.palette import is_dark
from toyformer.reporting.selection import Lines
from toyformer.reporting.style import Figure
from toyformer.reporting.styles import PHONE
from toyformer.reporting.view import draw, view_of
from toyformer.results import Results

SMALLEST_TEXT, USUAL_TEXT = 11, 16
"""Pixels. A figure is shown at the width that gives its smallest text a size between these."""


def report_page(sections: Sequence[Results], lines: Lines) -> str:
    """A section for each of these results, whose figures have been written."""
    return _template().render(
        sections=[_section(each, lines, index) for index, each in enumerate(sections, 1)]
    )


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return pages.get_template("report.html")


def _section(results: Results, lines: Lines, number: int) -> dict[str, Any]:
    assert results.folder is not None
    shown, view = lines.shown(results), view_of(results)
    table, animations = view.table(shown), shown.summary.get("animations", [])
    counts = sorted({count for label in animations for count in shown.animation(label)})
    axis, figures = axis_name(view.axis), []
    for name, narrow in draw(results, PHONE, lines).items():
        wide, saved = results.figures[name], (results.folder / f"{name}.svg").read_bytes()
        drawings = {
            "wide": _drawing(wide, saved, axis, counts),
            "phone": _drawing(narrow, narrow.render("svg"), axis, counts),
        }
        described = {"title": wide.title or name, "caption": wide.caption}
        figures.append({"id": f"{name}-{number}", "drawings": drawings, **described})
    figures.sort(key=lambda figure: not figure["drawings"]["wide"]["markers"])  # near the slider
    return {
        "title": view.title,
        "about": explanations.about_run(shown),
        "notes": results.notes,
        "table": table,
        "slider": _slider(shown, view.axis, counts) if counts else None,
        "figures": figures,
        "stores": explanations.about_stores(shown),
        "columns": explanations.about_columns(shown, table[0]),
        **results.origin,
    }


def _slider(results: Results, axis: str, counts: list[int]) -> dict[str, Any]:
    """What was stored, and what each store recalled at each count, as it was saved."""
    words = results.summary.get("words")

    def picture(glyphs: Ink | None) -> str | None:
        if glyphs is None:
            return None
        file = io.BytesIO()
        enlarged(glyphs, words, height=1).save(file, "PNG")
        return data_address(file.getvalue(), "png")

    cards = [(title, [picture(glyphs)]) for title, glyphs in references(results).items()]
    for label in results.summary["animations"]:
        cards.append((label, list(map(picture, map(results.animation(label).get, counts)))))
    wide, tall = enlarged(results.pictures["stored"], words, height=1).size
    shape = max(1, 0.6 * wide / results.pictures["stored"].shape[-1], 0.75 * wide / tall)
    said = [f"{count:,}" for count in counts]
    return {"name": axis.capitalize(), "counts": said, "cards": cards, "shape": f"{shape:.2f}"}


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
    box, (low, high) = axes.get_position(), axes.get_xlim()
    to_figure = axes.get_xaxis_transform() + axes.figure.transFigure.inverted()
    lefts = [
        f"{to_figure.transform((count, 0))[0]:.2%}" if low <= count <= high else ""
        for count in counts
    ]
    return {"top": f"{1 - box.y1:.2%}", "height": f"{box.height:.2%}", "lefts": lefts}


def data_address(picture: bytes, kind: str) -> str:
    """A `png`, `gif` or `svg+xml` as an address that holds the picture itself."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
