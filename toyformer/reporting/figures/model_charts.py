"""The charts that only trained models have: score against state, and the long context."""

import pandas as pd

from toyformer.data.memory_counts import doubling_grid
from toyformer.reporting.figures.charts import add_legend, line_chart, make_chart
from toyformer.reporting.figures.curves import ISR_CAPTION
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.palette import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    LineStyle,
    assign_line_styles,
    line_styles_in,
)
from toyformer.reporting.figures.panels import GUIDES, draw_panel
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import mark_as_reference, variant_labels
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow
from toyformer.stores import make_store

LONG_CONTEXT = 2**16
"""Models that were tested among this many memories get the long-context figure."""
PREDICTED_DIM = 64
"""The predictions for untrained attention use the key dimension of the original post."""
PREDICTED_STORES = {
    "softmax": BLUE,
    "softmax-su": GREEN,
    "softmax-qwen": ORANGE,
    "softmax-yarn": PINK,
}
"""Each of these gets its own hue, since the trained softmax already has their family's."""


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
    """Draw the trained models beside the predictions for untrained attention over random keys."""
    table = results.table
    labels = variant_labels(table)
    trained = table.filter(["memories", "seed", "isr", "exact"])
    lines = [
        trained.assign(label=labels + ", trained", line_style=labels.map(line_styles_in(table)))
    ]

    counts = doubling_grid(int(table["memories"].min()), max(2**20, results.most_memories))
    for name, default_style in assign_line_styles(PREDICTED_STORES).items():
        store = make_store(name)
        line = {
            "label": f"{name}, predicted at d = {PREDICTED_DIM}",
            "line_style": [LineStyle(PREDICTED_STORES[name], default_style.dashes)] * len(counts),
            "memories": counts,
            "isr": [store.predicted_isr(count, PREDICTED_DIM) for count in counts],
        }
        lines.append(pd.DataFrame(line))

    figure = line_chart(
        pd.concat(lines),
        ["isr", "exact"],
        f"A trained model in a long context{title_conditions(results)}",
        f"{ISR_CAPTION} The lines without markers are predictions for attention over random keys, "
        "with no training: plain softmax, and three rules that sharpen it as the context grows.",
    )
    figure.axes[1].sharex(figure.axes[0])
    return figure
