"""The commands that neither demonstrate nor train: `glyphs`, `report` and `app`."""
