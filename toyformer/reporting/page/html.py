"""Rendering report.html, with its figures and glyphs embedded in it."""

import math
from collections.abc import Sequence
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.text import Text

from toyformer.reporting.columns import COLUMNS
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_images import (
    RecallImages,
    glyph_data_url,
    no_signal_label,
    to_data_url,
)
from toyformer.reporting.figures.palette import is_dark
from toyformer.reporting.figures.selection import VariantSelection
from toyformer.reporting.figures.styles import PHONE
from toyformer.reporting.page import explanations
from toyformer.reporting.tables import x_column
from toyformer.reporting.view import View
from toyformer.runs.results import Ink, Results
from toyformer.support.paths import shorten_paths_in_data

MIN_TEXT_PIXELS, MAX_TEXT_PIXELS = 11, 16
"""A figure is shown at a width that makes its smallest text between these many pixels high."""
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("toyformer", ""), autoescape=True, trim_blocks=True
)
"""The templates escape whatever a user typed."""


def report_page(sections: Sequence[tuple[Results, View]], selection: VariantSelection) -> str:
    """Render the page, with a section for each of these results. Write their figures first."""
    return TEMPLATES.get_template("reporting/page/report.html").render(
        sections=[_section_context(selection.apply(results), view) for results, view in sections]
    )


def _section_context(results: Results, view: View) -> dict[str, Any]:
    slider, counts, axis = None, [], ""
    if results.summary.get("animations"):
        recalls = RecallImages(results)
        counts = recalls.counts
        column = x_column(results.table)
        slider = _slider_context(recalls, column, results.pictures["stored"].shape[-1])
        axis = COLUMNS[column].axis

    figures: list[dict[str, Any]] = []
    for name, narrow in view.draw(results, PHONE).items():
        wide = results.figures[name]
        drawings = {
            "wide": _embed_figure(
                wide, (results.folder / f"{name}.svg").read_bytes(), axis, counts
            ),
            "phone": _embed_figure(narrow, narrow.render("svg"), axis, counts),
        }
        figures.append({"name": name, "original": wide, "drawings": drawings})
    figures.sort(key=lambda figure: not figure["drawings"]["wide"]["markers"])  # near the slider

    table = view.table(results)
    return {
        "title": view.title,
        "about": explanations.about_run(results, view),
        "table": table,
        "slider": slider,
        "figures": figures,
        "stores": shorten_paths_in_data(explanations.about_stores(results)),
        "learned": shorten_paths_in_data(explanations.about_learned(results)),
        "columns": explanations.about_columns(results, table.header),
        **shorten_paths_in_data({"notes": results.notes, **results.origin}),
    }


def _slider_context(recalls: RecallImages, axis: str, glyph_width: int) -> dict[str, Any]:
    """Return the slider's data: what was stored, and what each variant recalled at each count."""
    cards = [(title, [_slider_frame(image)]) for title, image in recalls.references.items()]
    for label, by_count in recalls.drawn.items():
        cards.append((label, [_slider_frame(by_count.get(count)) for count in recalls.counts]))
    height, width = recalls.wanted.shape
    shape = max(1, 0.6 * width / glyph_width, 0.75 * width / height)
    counts = [f"{count:,}" for count in recalls.counts]
    return {"name": axis, "counts": counts, "cards": cards, "shape": f"{shape:.2f}"}


def _slider_frame(picture: Ink | None) -> tuple[str, str] | None:
    return None if picture is None else (glyph_data_url(picture), no_signal_label(picture))


def _embed_figure(figure: Figure, svg: bytes, axis: str, counts: list[int]) -> dict[str, Any]:
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    smallest = min((float(text.get_fontsize()) for text in texts), default=MAX_TEXT_PIXELS)
    width_in_ems = 72 * figure.get_figwidth() / smallest
    return {
        "url": to_data_url(svg, "svg+xml"),
        "min_width": math.ceil(MIN_TEXT_PIXELS * width_in_ems),
        "max_width": math.ceil(MAX_TEXT_PIXELS * width_in_ems),
        "light": not is_dark(figure.get_facecolor()),
        "markers": [
            _marker_positions(a, counts) for a in figure.axes if counts and a.get_xlabel() == axis
        ],
    }


def _marker_positions(axes: Axes, counts: list[int]) -> dict[str, Any]:
    """Return where a vertical line crosses these axes at each count, in percent of the figure."""
    box = axes.get_position()
    low, high = axes.get_xlim()
    to_figure = axes.get_xaxis_transform() + axes.figure.transFigure.inverted()
    lefts = [
        f"{to_figure.transform((count, 0))[0]:.2%}" if low <= count <= high else ""
        for count in counts
    ]
    return {"top": f"{1 - box.y1:.2%}", "height": f"{box.height:.2%}", "lefts": lefts}
