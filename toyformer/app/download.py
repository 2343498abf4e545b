"""A picture with its captions, as a file."""

from toyformer.app.choices import RANGES, Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Picture
from toyformer.app.tabs import one_at_a_time, open_tab, picture_for
from toyformer.errors import InputError
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.pictures import side_by_side
from toyformer.reporting.figures.style import Figure, house_style

MEDIA_TYPES = {"png": "image/png", "pdf": "application/pdf", "svg": "image/svg+xml"}


def download(context: AppContext, choices: Choices, kind: str) -> bytes:
    """In the style and at the width that the app was started with."""
    with one_at_a_time, house_style(context.appearance):
        picture = picture_for(context, choices)
        if picture.chart is not None:
            return _captioned(picture.chart(), picture).render(kind)
        if picture.cards:
            return _cards(picture, choices).render(kind)
    raise InputError(" ".join([picture.caption, *picture.problems]).strip())


def _cards(picture: Picture, choices: Choices) -> Figure:
    sliders = [name for name in open_tab(choices).controls.split() if name in RANGES]
    settings = [f"{RANGES[n].label} {getattr(choices, n):g}" for n in sliders if n != "memories"]
    return glyph_grid(
        [[side_by_side(card.glyphs, picture.words) for card in picture.cards]],
        [],
        [],
        "What was stored, and how it is recalled",
        footer=" ".join([". ".join([picture.heading, *settings]) + ".", *picture.problems]),
        under=[["\n".join([card.title, *card.captions]) for card in picture.cards]],
    )


def _captioned(figure: Figure, picture: Picture) -> Figure:
    """The captions join the title above the chart, since the legend may lie below."""
    if figure.get_layout_engine():  # a grid of glyphs has none, and its axis says all there is
        text = " ".join([f"{figure.title}.", picture.caption, figure.caption, *picture.problems])
        figure.write_above(" ".join(text.split()), "medium")
    return figure
