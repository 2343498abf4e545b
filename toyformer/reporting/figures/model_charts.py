"""The charts that only trained models have: score against state, and the long context."""

import pandas as pd

from toyformer.reporting.figures.charts import add_legend, line_chart, make_chart
from toyformer.reporting.figures.curves import ISR_CAPTION
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.palette import (
    LineStyle,
    line_styles_in,
)
from toyformer.reporting.figures.panels import GUIDES, draw_panel
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import mark_as_reference
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow

LONG_CONTEXT = 2**16
"""Models that were tested among this many memories get the long-context figure."""


def state_chart(
    variants: list[RankingRow], styles: dict[str, LineStyle], title_suffix: str = ""
) -> Figure:
    """Draw each variant's score against its state size, with a curve for each store."""
    table = pd.DataFrame(
        [{"curve": variant["label"], "reference": False, **variant} for variant in variants]
    ).sort_values("state_size", kind="stable")
    caption = (
        "Each model's score against the numbers that it keeps for one sequence. "
        "Higher and further left is better."
    )
    if references := ", ".join(table["label"][table["reference"]]):
        caption += f" For reference only, not sized to a state budget: {references}."
    figure, (axes,) = make_chart(
        f"Recall against the state kept for one sequence{title_suffix}", caption=caption
    )

    smallest = table.groupby("curve")["label"].transform("first")
    table["line_style"] = smallest.map(styles)
    table["label"] = table["curve"].combine(table["reference"], mark_as_reference)
    draw_panel(axes, table, "score", "state_size")
    for _, row in table[table["reference"]].iterrows():
        axes.axhline(row["score"], **GUIDES["reference"].plot_kwargs(row["line_style"].colour))
    label = f"numbers kept at {table['most_memories'].max():,.0f} memories"
    axes.set(xlabel=label, ylim=(0, 1.05))
    add_legend(figure, line_styles_in(table))
    return figure


def long_context_chart(results: Results) -> Figure:
    """Draw the ISR and the share of exact recalls of models that were tested in a long context."""
    title = f"Trained models in a long context{title_conditions(results)}"
    return line_chart(results.table, ["isr", "exact"], title, ISR_CAPTION)
