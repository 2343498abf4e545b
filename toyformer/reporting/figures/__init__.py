"""Charts, grids of glyphs and animations. Only this package draws with matplotlib."""
