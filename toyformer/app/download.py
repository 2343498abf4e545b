"""Exporting a picture with its captions as a file."""

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Picture
from toyformer.app.tabs import DRAWING_LOCK, draw_picture
from toyformer.errors import InputError
from toyformer.reporting.figures.figure import Figure, figure_style
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.glyph_images import tile_glyphs

MEDIA_TYPES = {"png": "image/png", "pdf": "application/pdf", "svg": "image/svg+xml"}


def download(context: AppContext, choices: Choices, kind: str) -> bytes:
    """Render the picture as a file, in the style and at the width that the app was started with."""
    with DRAWING_LOCK, figure_style(context.appearance):
        picture = draw_picture(context, choices)
        remarks = [*picture.captions, *picture.problems]
        if not (picture.chart or picture.cards):
            raise InputError(" ".join(remarks))
        figure = picture.chart() if picture.chart else _draw_cards(picture)
        # The captions join the title above the chart, since the legend may lie below.
        figure.write_above("\n\n".join([figure.title, figure.caption, *remarks]), "medium")
        return figure.render(kind)


def _draw_cards(picture: Picture) -> Figure:
    return glyph_grid(
        [[tile_glyphs(card.glyphs, picture.words) for card in picture.cards]],
        [],
        [],
        picture.heading + picture.conditions,
        "The first picture shows what was stored, and the others show how it is recalled.",
        cell_labels=[["\n".join([card.title, *card.captions]) for card in picture.cards]],
    )
