"""Glyphs as plain images, from which the grids, animations, pages and W&B media are made."""

import base64
import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image

from toyformer.reporting.tables import NO_SIGNAL
from toyformer.runs.results import Ink, Results
from toyformer.tasks import task_class

MAX_WORD_LENGTH = 8
"""Longer runs of characters, as in Chinese, may be broken anywhere."""


def tile_glyphs(glyphs: Ink, words: Sequence[int] | None = None, per_line: int = 0) -> Ink:
    """Tile glyphs of shape (characters, H, W) into one image, as words of these lengths.

    A line holds `per_line` characters or, by default, as many as make the image compact.
    """
    count, height, width = glyphs.shape
    words = words or [count]
    if not per_line:
        per_line = max(
            [math.ceil(math.sqrt(2 * count)), *(n for n in words if n <= MAX_WORD_LENGTH)]
        )
    lines = textwrap.wrap(" ".join("x" * length for length in words), per_line)
    has_glyph = np.array([[c == "x" for c in line.ljust(max(map(len, lines)))] for line in lines])
    page = np.zeros((*has_glyph.shape, height, width), np.uint8)
    page[has_glyph] = glyphs
    return page.swapaxes(1, 2).reshape(len(lines) * height, -1)


class RecallImages:
    """The stored and recalled glyphs of some results, with each text tiled into one image."""

    def __init__(self, results: Results) -> None:
        summary, pictures = results.summary, results.pictures
        words = summary.get("words")

        # A model can be asked for a glyph that its weights never stored.
        in_weights = results.task and task_class(results.task).fixed_memories
        self.wanted = tile_glyphs(pictures["stored"], words)
        self.references = {"wanted" if in_weights else "stored": self.wanted}
        """These show what should come back and, if the query was a damaged copy, that copy."""
        if "cue" in pictures:
            self.references["cue"] = tile_glyphs(pictures["cue"], words)

        self.drawn = {
            label: {
                count: tile_glyphs(glyphs, words)
                for count, glyphs in results.animation(label).items()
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
