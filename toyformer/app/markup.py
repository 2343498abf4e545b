"""A picture and its notes as HTML. The template escapes whatever a user typed."""

from typing import Any

from toyformer.app.choices import STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.download import MEDIA_TYPES
from toyformer.app.tabs import command_for, one_at_a_time, open_tab, picture_for
from toyformer.config import Appearance
from toyformer.reporting.figures.pictures import data_address, glyph_address, side_by_side
from toyformer.reporting.figures.style import house_style
from toyformer.reporting.page.explanations import about_store
from toyformer.reporting.page.html import TEMPLATES
from toyformer.runs.results import Ink

PIXELS_AN_INCH, NARROWEST, WIDEST = 96, 280, 900


def _glyph_image(glyphs: Ink, words: list[int] | None = None) -> dict[str, Any]:
    picture = side_by_side(glyphs, words)
    height, width = picture.shape
    return {"address": glyph_address(picture), "aspect": width / height}


def show(context: AppContext, choices: Choices, width: int, dark: bool = False) -> tuple[str, str]:
    """The picture, for a space so many pixels wide, and the notes that go under it."""
    tab = open_tab(choices)
    width = min(max(width, NARROWEST), WIDEST)
    chart = reading = ""
    with one_at_a_time:
        picture = picture_for(context, choices)
        if picture.chart is not None:
            # Drawn at the size that it is shown at, so that its text is not scaled down.
            sheets = ["phone"] if width < 600 else []
            if dark:
                sheets.append("dark")
            with house_style(Appearance(figure_width=width / PIXELS_AN_INCH), *sheets):
                figure = picture.chart()
            chart, reading = data_address(figure.render("png"), "png"), figure.caption
    controls = tab.controls.split()
    ticked = [store for name in STORE_LISTS if name in controls for store in getattr(choices, name)]
    shown = TEMPLATES.get_template("app/picture.html").render(
        picture=picture, tab=tab, chart=chart, width=width, glyph_image=_glyph_image
    )
    notes = TEMPLATES.get_template("app/notes.html").render(
        picture=picture,
        tab=tab,
        reading=reading,
        address=choices.address(context.defaults, ["tab", *controls]),
        command=command_for(context, picture),
        kinds=MEDIA_TYPES,
        stores={name: about_store(name) for name in ticked},
    )
    return shown, notes
