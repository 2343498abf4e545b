"""Glyphs as plain images, from which the grids, animations, pages and W&B media are made."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from toyformer.reporting.figures.glyph_text import TextLayout
from toyformer.reporting.tables import NO_SIGNAL
from toyformer.runs.results import Ink, Results
from toyformer.tasks import task_class


def tile_glyphs(glyphs: Ink, words: Sequence[int] | None = None, stored: Ink | None = None) -> Ink:
    """Set glyphs of shape (characters, H, W) as a compact text, with words of these lengths.

    Each takes the width of its `stored` glyph or, without those, a whole cell.
    """
    return TextLayout(np.ones_like(glyphs) if stored is None else stored, words).render(glyphs)


class RecallImages:
    """The stored and recalled glyphs of some results, with each text set as one image."""

    def __init__(self, results: Results, max_width: int | None = None) -> None:
        summary, pictures = results.summary, results.pictures
        layout = TextLayout(pictures["stored"], summary.get("words"), max_width)

        # A model can be asked for a glyph that its weights never stored.
        in_weights = results.task and task_class(results.task).fixed_memories
        self.wanted = layout.render(pictures["stored"])
        self.references = {"wanted" if in_weights else "stored": self.wanted}
        """These show what should come back and, if the query was a damaged copy, that copy."""
        if "cue" in pictures:
            self.references["cue"] = layout.render(pictures["cue"])

        self.drawn = {
            label: {
                count: layout.render(glyphs) for count, glyphs in results.animation(label).items()
            }
            for label in summary["animations"]
        }
        """This holds what each variant drew, by the number of memories or by age."""
        self.counts = sorted(set().union(*self.drawn.values()))

    def grid(self, counts: Sequence[int]) -> list[list[Ink | None]]:
        """Return a row for each variant: the references, then its recall at each count."""
        return [
            [*self.references.values(), *map(by_count.get, counts)]
            for by_count in self.drawn.values()
        ]


def no_signal_label(recall: Ink | None) -> str:
    """Return "no signal" for the blank recall of a lost memory, and "" for any other."""
    return "" if recall is None or recall.any() else NO_SIGNAL


def enlarge_glyphs(picture: Ink, height: int = 112) -> Image.Image:
    """Return an image of dark ink on faint paper, enlarged by a whole factor without smoothing."""
    scale = max(1, height // len(picture))
    paper = ((255 - picture) * 0.95).astype(np.uint8)
    return Image.fromarray(paper.repeat(scale, 0).repeat(scale, 1))


def glyph_data_url(picture: Ink) -> str:
    """Return the glyphs as a data URL at their own size, since a web page enlarges them itself."""
    file = io.BytesIO()
    enlarge_glyphs(picture, height=1).save(file, "PNG")
    return to_data_url(file.getvalue(), "png")


def to_data_url(picture: bytes, kind: str) -> str:
    """Return a `png` or `svg+xml` image as a data URL."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
