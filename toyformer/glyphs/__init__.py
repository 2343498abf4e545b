"""From fonts and lists of characters to a table of bitmaps."""

from toyformer.glyphs.glyph_set import GlyphSet
from toyformer.glyphs.loading import load_glyph_set, load_glyphs

__all__ = ["GlyphSet", "load_glyph_set", "load_glyphs"]
