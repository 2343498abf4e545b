"""A picture and its notes as HTML. The template escapes whatever a user typed."""

import io
from pathlib import Path
from typing import Any

import jinja2

from toyformer.app.choices import STORE_LISTS, Choices
from toyformer.app.download import MEDIA_TYPES
from toyformer.app.exhibit import Exhibit
from toyformer.app.tabs import command_for, one_at_a_time, picture_for, view_for
from toyformer.reporting.animation import enlarged
from toyformer.reporting.explanations import about_store
from toyformer.reporting.glyph_figures import Ink
from toyformer.reporting.html import data_address
from toyformer.reporting.style import house_style
from toyformer.reporting.styles import PHONE
from toyformer.settings import Appearance

PIXELS_AN_INCH, NARROWEST, WIDEST = 96, 280, 900


def _glyph_image(glyphs: Ink, words: list[int] | None = None) -> dict[str, Any]:
    image, file = enlarged(glyphs, words, height=1), io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return {"address": data_address(file.getvalue(), "png"), "aspect": image.width / image.height}


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)


def show(exhibit: Exhibit, choices: Choices, width: float) -> tuple[str, str]:
    """The picture, for a space so many pixels wide, and the notes that go under it."""
    view, width = view_for(choices), min(max(width, NARROWEST), WIDEST)
    chart = reading = ""
    with one_at_a_time:
        picture = picture_for(exhibit, choices)
        if picture.chart is not None:
            # Drawn at the size that it is shown at, so that its text is not scaled down.
            style = PHONE.style if width < 600 else "screen"
            with house_style(Appearance(style=style, figure_width=width / PIXELS_AN_INCH)):
                figure = picture.chart()
            chart, reading = data_address(figure.render("png"), "png"), figure.caption
    controls = view.controls.split()
    ticked = [store for name in STORE_LISTS if name in controls for store in getattr(choices, name)]
    shown = _TEMPLATES.get_template("picture.html").render(
        picture=picture, view=view, chart=chart, width=width, glyph_image=_glyph_image
    )
    notes = _TEMPLATES.get_template("notes.html").render(
        picture=picture,
        view=view,
        reading=reading,
        address=choices.address(exhibit.defaults, ["tab", *controls]),
        command=command_for(exhibit, picture),
        kinds=MEDIA_TYPES,
        stores={name: about_store(name) for name in ticked},
    )
    return shown, notes
