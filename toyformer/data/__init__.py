"""The data that is stored and queried: glyphs, real keys, scenarios and memory counts."""
