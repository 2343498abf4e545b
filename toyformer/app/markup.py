"""Pictures and messages as HTML. Whatever a user typed is escaped here."""

import html
import io
from collections.abc import Iterable

from toyformer.reporting.animation import enlarged
from toyformer.reporting.glyph_figures import Ink
from toyformer.reporting.html import data_address
from toyformer.reporting.style import Figure


def _image(png: bytes, description: str) -> str:
    address = data_address(png, "png")
    return f'<img alt="{html.escape(description)}" src="{address}">'


def card(title: str, glyphs: Ink, *lines: str, failing: bool = False) -> str:
    """A titled picture of glyphs, with lines of text under it."""
    file = io.BytesIO()
    enlarged(glyphs, height=128).save(file, "PNG", compress_level=1)
    captions = "".join(f"<span>{html.escape(line)}</span>" for line in lines)
    return (
        f'<figure class="card{" failing" * failing}" data-name="{html.escape(title)}">'
        f"<b>{html.escape(title)}</b>{_image(file.getvalue(), title)}{captions}</figure>"
    )


def cards(heading: str, each: Iterable[str]) -> str:
    """Cards side by side, as many to a line as fit."""
    return f'<p class="heading">{html.escape(heading)}</p><div class="cards">{"".join(each)}</div>'


def chart(figure: Figure, description: str) -> str:
    """A figure, as wide as the page allows."""
    return f'<div class="chart">{_image(figure.render("png"), description)}</div>'


def message(text: str, failing: bool = False) -> str:
    """A sentence that stands out."""
    return f'<p class="message{" failing" * failing}" role="status">{html.escape(text)}</p>'
