"""What is stored and asked for: glyphs, real keys, scenarios and numbers of memories."""
