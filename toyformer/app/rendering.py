"""Rendering a picture and its notes as HTML. The templates escape whatever a user typed."""

from typing import Any

from toyformer.app.choices import STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.download import MEDIA_TYPES
from toyformer.app.tabs import DRAWING_LOCK, command_for, draw_picture, selected_tab
from toyformer.config import Appearance
from toyformer.reporting.figures.figure import figure_style
from toyformer.reporting.figures.glyph_images import glyph_data_url, tile_glyphs, to_data_url
from toyformer.reporting.page.explanations import about_store
from toyformer.reporting.page.html import TEMPLATES
from toyformer.runs.results import Ink

PIXELS_PER_INCH, MIN_WIDTH, MAX_WIDTH = 96, 280, 900


def _glyph_image(glyphs: Ink, words: list[int] | None = None) -> dict[str, Any]:
    picture = tile_glyphs(glyphs, words)
    height, width = picture.shape
    return {"url": glyph_data_url(picture), "aspect": width / height}


def render_view(
    context: AppContext, choices: Choices, width: int, dark: bool = False
) -> tuple[str, str]:
    """Return the picture's HTML, for a space `width` pixels wide, and that of the notes below."""
    tab = selected_tab(choices)
    width = min(max(width, MIN_WIDTH), MAX_WIDTH)
    chart = chart_caption = ""
    with DRAWING_LOCK:
        picture = draw_picture(context, choices)
        if picture.chart is not None:
            # The chart is drawn at its size on the page, so that its text is not scaled down.
            sheets = ["phone"] if width < 600 else []
            if dark:
                sheets.append("dark")
            with figure_style(Appearance(figure_width=width / PIXELS_PER_INCH), *sheets):
                figure = picture.chart()
            chart, chart_caption = to_data_url(figure.render("png"), "png"), figure.caption
    controls = tab.controls.split()
    ticked = [store for name in STORE_LISTS if name in controls for store in getattr(choices, name)]
    picture_html = TEMPLATES.get_template("app/picture.html").render(
        picture=picture, tab=tab, chart=chart, width=width, glyph_image=_glyph_image
    )
    notes_html = TEMPLATES.get_template("app/notes.html").render(
        picture=picture,
        tab=tab,
        chart_caption=chart_caption,
        query=choices.to_query(context.defaults, ["tab", *controls]),
        command=command_for(context, picture),
        formats=MEDIA_TYPES,
        stores={name: about_store(name) for name in ticked},
    )
    return picture_html, notes_html
