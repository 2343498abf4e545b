"""A picture with its captions, as a file."""

from toyformer.app.choices import RANGES, Choices
from toyformer.app.exhibit import Exhibit
from toyformer.app.picture import Picture
from toyformer.app.tabs import one_at_a_time, picture_for, view_for
from toyformer.errors import InputError
from toyformer.reporting.glyph_figures import side_by_side
from toyformer.reporting.glyph_grid import glyph_grid
from toyformer.reporting.style import Figure, em, house_style, wrapped

MEDIA_TYPES = {"png": "image/png", "pdf": "application/pdf", "svg": "image/svg+xml"}


def download(exhibit: Exhibit, choices: Choices, kind: str) -> bytes:
    """In the style and at the width that the app was started with."""
    with one_at_a_time, house_style(exhibit.appearance):
        picture = picture_for(exhibit, choices)
        if picture.chart is not None:
            return _captioned(picture.chart(), picture).render(kind)
        if picture.cards:
            return _cards(picture, choices).render(kind)
    raise InputError(" ".join([picture.caption, *picture.problems]).strip())


def _cards(picture: Picture, choices: Choices) -> Figure:
    sliders = [name for name in view_for(choices).controls.split() if name in RANGES]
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
    text = " ".join([f"{figure.title}.", picture.caption, figure.caption, *picture.problems])
    lines = wrapped(" ".join(text.split()), figure.get_figwidth() - 2 * em())
    if figure.get_layout_engine():  # a grid of glyphs has none, and its axis says all there is
        figure.grow(1.2 * em() * lines.count("\n"))
        figure.suptitle(lines, x=0.01, ha="left", fontsize="medium")
    return figure
