"""The charts that only trained models have: score against state, and the long context."""

import pandas as pd

from toyformer.data.memory_counts import doubling
from toyformer.reporting.figures.curves import READING_ISR
from toyformer.reporting.figures.layout import add_legend, chart, line_chart
from toyformer.reporting.figures.palette import BLUE, GREEN, ORANGE, PINK, Look, looks, looks_in
from toyformer.reporting.figures.panels import GUIDES, draw_panel
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.titles import conditions
from toyformer.reporting.tables import labels_of, marked
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow
from toyformer.stores import make_store

LONG_CONTEXT = 2**16
"""Models that were tested among this many memories get the long-context figure."""
POSTS_DIM = 64
POSTS_STORES = {"softmax": BLUE, "softmax-su": GREEN, "softmax-qwen": ORANGE, "softmax-yarn": PINK}
"""Each has a hue of its own here, since the trained softmax has their family's."""


def state_chart(
    entries: list[RankingRow], model_looks: dict[str, Look], setting: str = ""
) -> Figure:
    """What each model's recall costs in numbers kept for a sequence: a curve for each store."""
    table = pd.DataFrame(
        [{"curve": entry["label"], "reference": False, **entry} for entry in entries]
    ).sort_values("state_size", kind="stable")
    caption = (
        "Each model's score against the numbers that it keeps for one sequence. "
        "Higher and further left is better."
    )
    if references := ", ".join(table["label"][table["reference"]]):
        caption += f" For reference only, not sized to a state budget: {references}."
    figure, (axes,) = chart(
        f"Recall against the state kept for one sequence{setting}", caption=caption
    )

    smallest = table.groupby("curve")["label"].transform("first")
    table["look"] = smallest.map(model_looks)
    table["label"] = table["curve"].combine(table["reference"], marked)
    draw_panel(axes, table, "score", "state_size")
    for _, row in table[table["reference"]].iterrows():
        axes.axhline(row["score"], **GUIDES["reference"].line(row["look"].colour))
    label = f"numbers kept at {table['most_memories'].max():,.0f} memories"
    axes.set(xlabel=label, ylim=(0, 1.05))
    add_legend(figure, looks_in(table))
    return figure


def long_context_chart(results: Results) -> Figure:
    """The trained models beside the predictions for untrained attention in the post's setting."""
    table = results.table
    labels = labels_of(table)
    trained = table.filter(["memories", "seed", "isr", "exact"])
    lines = [trained.assign(label=labels + ", trained", look=labels.map(looks_in(table)))]

    counts = doubling(int(table["memories"].min()), max(2**20, results.most_memories))
    for name, usual in looks(POSTS_STORES).items():
        store = make_store(name)
        line = {
            "label": f"{name}, predicted at d = {POSTS_DIM}",
            "look": [Look(POSTS_STORES[name], usual.dashes)] * len(counts),
            "memories": counts,
            "isr": [store.predicted_isr(count, POSTS_DIM) for count in counts],
        }
        lines.append(pd.DataFrame(line))

    figure = line_chart(
        pd.concat(lines),
        ["isr", "exact"],
        f"A trained model in a long context{conditions(results)}",
        f"{READING_ISR} The lines without markers are predictions for attention over random keys, "
        "with no training: plain softmax, and three rules that sharpen it as the context grows.",
    )
    figure.axes[1].sharex(figure.axes[0])
    return figure
