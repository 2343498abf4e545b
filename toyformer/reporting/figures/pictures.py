"""Glyphs as plain pictures, which the grids, the animations, the pages and W&B all start from."""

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

LONGEST_WORD = 8
"""Longer runs of characters, as in Chinese, may be broken anywhere."""


def side_by_side(glyphs: Ink, words: Sequence[int] | None = None, across: int = 0) -> Ink:
    """(characters, H, W) as one picture, in words of these lengths.

    A line holds `across` characters or, by default, as many as make the picture compact.
    """
    count, height, width = glyphs.shape
    words = words or [count]
    if not across:
        across = max([math.ceil(math.sqrt(2 * count)), *(n for n in words if n <= LONGEST_WORD)])
    lines = textwrap.wrap(" ".join("x" * length for length in words), across)
    inked = np.array([[c == "x" for c in line.ljust(max(map(len, lines)))] for line in lines])
    page = np.zeros((*inked.shape, height, width), np.uint8)
    page[inked] = glyphs
    return page.swapaxes(1, 2).reshape(len(lines) * height, -1)


class Recalls:
    """The glyphs that some results hold, each text as one picture."""

    def __init__(self, results: Results) -> None:
        summary, pictures = results.summary, results.pictures
        words = summary.get("words")

        # A model can be asked for a glyph that its weights never stored.
        in_weights = results.task and task_class(results.task).fixed_memories
        self.wanted = side_by_side(pictures["stored"], words)
        self.references = {"wanted" if in_weights else "stored": self.wanted}
        """What should come back and, if a damaged copy was the query, that too."""
        if "cue" in pictures:
            self.references["cue"] = side_by_side(pictures["cue"], words)

        self.drawn = {
            label: {
                count: side_by_side(glyphs, words)
                for count, glyphs in results.animation(label).items()
            }
            for label in summary["animations"]
        }
        """What each store drew, by the number of memories or by age."""
        self.counts = sorted(set().union(*self.drawn.values()))

    def grid(self, counts: Sequence[int]) -> list[list[Ink | None]]:
        """A row for each store: the references, then what it drew at each of these counts."""
        return [[*self.references.values(), *map(own.get, counts)] for own in self.drawn.values()]


def mark_of(recall: Ink | None) -> str:
    """What goes under a recall. That of a lost memory is empty, and must say why."""
    return "" if recall is None or recall.any() else NO_SIGNAL


def enlarged(picture: Ink, height: int = 112) -> Image.Image:
    """Dark ink on faint paper, with hard pixels."""
    scale = max(1, height // len(picture))
    paper = ((255 - picture) * 0.95).astype(np.uint8)
    return Image.fromarray(paper.repeat(scale, 0).repeat(scale, 1))


def glyph_address(picture: Ink) -> str:
    """For a web page, which enlarges the picture itself."""
    file = io.BytesIO()
    enlarged(picture, height=1).save(file, "PNG")
    return data_address(file.getvalue(), "png")


def data_address(picture: bytes, kind: str) -> str:
    """A `png` or `svg+xml` as an address that holds the picture itself."""
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
