"""Setting glyphs as text: letters at their own widths, in lines that break between words."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from toyformer.runs.results import Ink

WIDE = 0.7
"""A glyph whose ink spans this fraction of its cell keeps the whole cell, as Han characters do."""
SPACE = 0.4
"""A space is this fraction of a cell wide."""
MAX_WORD_LENGTH = 8
"""A longer run of wide glyphs is text without spaces, such as Chinese, and may break anywhere."""


class TextLayout:
    """The place of each character of a text, which every recall of that text shares.

    `stored` holds the text's true glyphs, as (characters, H, W), and `words` their words' lengths.
    Lines are at most `max_width` pixels wide. Without it, the text is about twice as wide as high.
    """

    def __init__(
        self, stored: Ink, words: Sequence[int] | None = None, max_width: int | None = None
    ) -> None:
        count, self.line_height, cell = stored.shape
        self._columns = [_columns_of(glyph) if count > 1 else slice(0, cell) for glyph in stored]
        widths = np.array([columns.stop - columns.start for columns in self._columns])
        starts = np.cumsum([0, *(words or [count])]).tolist()
        pieces = [
            piece
            for start, end in itertools.pairwise(starts)
            for piece in _unbreakable_pieces(range(start, end), widths, cell)
        ]
        if max_width is None:
            compact = math.ceil(math.sqrt(2 * widths.sum() / cell)) * cell
            max_width = max(compact, *(widths[piece].sum() for piece in pieces))

        self._corners: list[tuple[int, int]] = []
        x = y = self.width = 0
        for piece in pieces:
            x += math.ceil(SPACE * cell) if x and piece[0] in starts else 0
            for index in piece:
                # A piece moves to the next line whole, and breaks only if no line can hold it.
                needed = widths[piece].sum() if index == piece[0] else widths[index]
                if x and x + needed > max_width:
                    x, y = 0, y + self.line_height
                self._corners.append((y, x))
                x += int(widths[index])
                self.width = max(self.width, x)
        self.height = y + self.line_height

    def render(self, glyphs: Ink) -> Ink:
        """Return one image of these glyphs, each in the place of its character."""
        page = np.zeros((self.height, self.width), np.uint8)
        for glyph, columns, (y, x) in zip(glyphs, self._columns, self._corners, strict=True):
            letter = glyph[:, columns]
            page[y : y + self.line_height, x : x + letter.shape[1]] = letter
        return page


def _columns_of(glyph: Ink) -> slice:
    """Return the columns that a glyph takes up in text: a narrow one's ink and a small gap."""
    cell, inked = glyph.shape[1], np.flatnonzero(glyph.any(0))
    if not len(inked) or inked[-1] - inked[0] + 1 >= WIDE * cell:
        return slice(0, cell)
    gap = math.ceil(cell / 16)
    return slice(max(0, inked[0] - gap), min(cell, inked[-1] + 1 + gap))


def _unbreakable_pieces(word: range, widths: np.ndarray, cell: int) -> list[range]:
    """Split a long run of wide glyphs beside each of them, and keep any other word whole."""
    if len(word) <= MAX_WORD_LENGTH or widths[word].mean() < WIDE * cell:
        return [word]
    breaks = [index for index in word[1:] if cell in widths[index - 1 : index + 1]]
    return [range(*ends) for ends in itertools.pairwise([word.start, *breaks, word.stop])]
