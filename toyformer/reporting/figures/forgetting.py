"""Recall against a memory's age."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from toyformer.reporting.figures.curves import READING_ISR, isr_chart, recall_curves
from toyformer.reporting.figures.glyph_figures import age_grid
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.titles import memories_text
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

MOST_POINTS = 24


def forgetting_figures(results: Results) -> Iterable[tuple[str, Figure]]:
    """The glyphs from newest to oldest, and their curves."""
    yield "grid", age_grid(results)
    title = f"Recall by age among {memories_text(results.most_memories)}"
    yield "curves", recall_curves(results, title)


def age_chart(results: Results[DemoSummary]) -> Figure | None:
    """`demo interference`'s ISR by age, if any of its stores forgets."""
    points = []
    lines = results.table.drop_duplicates("store")
    for line in lines.filter(["store", "label", "look", "dim", "similarity"]).to_dict("records"):
        if (saved := results.pictures.get(f"age/{line['store']}")) is not None:
            ages, ratios = saved[:, saved[0].argsort()]
            # A run may hold hundreds of ages, which would crowd a log axis.
            some = np.unique(np.geomspace(1, len(ages), MOST_POINTS).round().astype(int) - 1)
            points += [line | {"age": ages[index], "isr": ratios[index]} for index in some]
    if not points:
        return None
    title = f"Forgetting among {memories_text(results.summary['aged_among'])}"
    caption = f"How well a memory is recalled after others have been written. {READING_ISR}"
    return isr_chart(replace(results, table=pd.DataFrame(points)), title, caption)
