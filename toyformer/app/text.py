"""The text that a user typed, and the text that a recall of it reads as."""

from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.glyph_set import Indices
from toyformer.errors import InputError

MAX_TEXT_LENGTH = 16
LOST = -2
"""This replaces the nearest glyph's index for a memory of which nothing came back."""


def normalize_text(text: str) -> str:
    """Return the visible characters, with one space between words. Raise for a bad length."""
    if not 0 < len(characters_in(text)) <= MAX_TEXT_LENGTH:
        raise InputError(f"type from 1 to {MAX_TEXT_LENGTH} characters")
    return " ".join(filter(None, ("".join(characters_in(word)) for word in text.split())))


def taken_for_caption(nearest: Indices, glyphs: GlyphSet, text: str) -> str:
    """Return a caption in which each character is replaced by the glyph nearest to its recall."""
    rows = iter(nearest.tolist())

    def nearest_char(char: str) -> str:
        row = next(rows)
        if row == LOST:
            return "·"
        return char if row == glyphs.rows(char) else glyphs.chars[row]  # Α and A share a row

    return "taken for " + "".join(char if char == " " else nearest_char(char) for char in text)
