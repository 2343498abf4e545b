"""The text that a user typed, and the text that a recall of it reads as."""

from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.glyph_set import Indices
from toyformer.errors import InputError

LONGEST_TEXT = 16
LOST = -2
"""In the place of the nearest glyph, for a memory of which nothing came back."""


def tidied(text: str) -> str:
    """The characters that can be seen, with one space between words."""
    if not 0 < len(characters_in(text)) <= LONGEST_TEXT:
        raise InputError(f"type from 1 to {LONGEST_TEXT} characters")
    return " ".join(filter(None, ("".join(characters_in(word)) for word in text.split())))


def taken_for(nearest: Indices, glyphs: GlyphSet, text: str) -> str:
    """A caption: `text` with each character replaced by the glyph that its recall is nearest to."""
    rows = iter(nearest.tolist())

    def read(char: str) -> str:
        row = next(rows)
        if row == LOST:
            return "·"
        return char if row == glyphs.rows(char) else glyphs.chars[row]  # Α and A share a row

    return "taken for " + "".join(char if char == " " else read(char) for char in text)
