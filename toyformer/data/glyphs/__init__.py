"""Turning fonts and lists of characters into a table of bitmaps."""

from toyformer.data.glyphs.glyph_set import GlyphSet
from toyformer.data.glyphs.loading import load_glyph_set, load_glyphs

__all__ = ["GlyphSet", "load_glyph_set", "load_glyphs"]
