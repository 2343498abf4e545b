"""Figures of recall against a memory's age."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from toyformer.reporting.figures.curves import ISR_CAPTION, isr_chart, recall_curves
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_figures import age_grid
from toyformer.reporting.figures.titles import format_memories
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

MAX_POINTS = 24


def forgetting_figures(results: Results) -> Iterable[tuple[str, Figure]]:
    """Yield the grid of glyphs from newest to oldest, and the metrics' curves."""
    yield "grid", age_grid(results)
    title = f"Recall by age among {format_memories(results.most_memories)}"
    yield "curves", recall_curves(results, title)


def age_chart(results: Results[DemoSummary]) -> Figure | None:
    """Draw the ISR by age for `demo interference`, or return None if none of its stores forgets."""
    points = []
    variants = results.table.drop_duplicates("store")
    variants = variants.filter(["store", "label", "line_style", "dim", "similarity"])
    for variant in variants.to_dict("records"):
        if (saved := results.pictures.get(f"age/{variant['store']}")) is not None:
            ages, ratios, predicted = saved[:, saved[0].argsort()]
            # A run may hold hundreds of ages, which would crowd a log axis.
            indices = np.unique(np.geomspace(1, len(ages), MAX_POINTS).round().astype(int) - 1)
            points += [
                variant | {"age": ages[i], "isr": ratios[i], "isr_predicted": predicted[i]}
                for i in indices
            ]
    if not points:
        return None
    title = f"Forgetting among {format_memories(results.summary['aged_among'])}"
    caption = f"A memory's age is the number of memories written after it. {ISR_CAPTION}"
    return isr_chart(replace(results, table=pd.DataFrame(points)), title, caption)
