"""Figures of what editing one glyph in a model's weights does to the other glyphs."""

from collections.abc import Iterable

import numpy as np

from toyformer.reporting.figures.charts import line_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.runs.results import Results


def edit_figures(results: Results) -> Iterable[tuple[str, Figure]]:
    """Yield some glyphs before and after each edit, and the damage against the number stored."""
    table = results.table
    pairs = results.pictures["drawn"][table["edit"]]
    cells = [[np.hstack(glyphs) for glyphs in pair] for pair in pairs]
    rows = [f"{row.label}, M = {row.memories:,}" for row in table.itertuples()]
    title = f"Editing {results.summary['text']} in a model's weights"
    caption = "The edit changes the first glyph in each picture, and should leave the others alone."
    yield "grid", glyph_grid(cells, rows, ["before", "after"], title, caption, divider_after=1)
    caption = "Each line shows the share of the other stored glyphs that are still drawn exactly."
    yield "damage", line_chart(table, ["exact"], "The other glyphs after an edit", caption)
