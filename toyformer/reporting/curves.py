"""Line charts."""

import math
from collections.abc import Sequence

import pandas as pd

from toyformer.evaluation.metrics import METRICS
from toyformer.reporting import axes as common
from toyformer.reporting.explanations import conditions, scored_glyphs
from toyformer.reporting.layout import add_legend, chart
from toyformer.reporting.panels import draw_panel, measured_in
from toyformer.reporting.style import Figure, em, grey, looks
from toyformer.results import Results

READING_ISR = (
    "ISR is the interference from the other memories over the signal from the one asked for. "
    "Recall fails above 1."
)


def setting_of(table: pd.DataFrame) -> str:
    """The key dimension and any noise in the queries, for a title."""
    dims = ", ".join(str(dim) for dim in sorted(table["dim"].unique()))
    similarity = table["similarity"].min()
    return f"d = {dims}" + (f", query similarity {similarity:g}" if similarity < 1 else "")


def metric_chart(
    table: pd.DataFrame, metrics: Sequence[str], title: str, caption: str = "", x: str = "memories"
) -> Figure:
    """A panel for each metric against the column `x`, with a line for each label."""
    if (seeds := table["seed"].nunique() if "seed" in table else 1) > 1:
        caption += f" Lines are means over {seeds} seeds, in bands of one standard deviation."
    figure, panels = chart(f"{title} ({setting_of(table)})", len(metrics), caption.strip())
    styles = looks(common.labels_of(table))
    roomy = len(metrics) == 1 and figure.get_figwidth() > 40 * em()
    for axes, name in zip(panels, metrics, strict=True):
        draw_panel(axes, table, name, styles, x, most_ticks=11 if roomy else 6)
        axes.set_title(METRICS[name].label if len(metrics) > 1 else "")
    figure.align_ylabels()
    add_legend(figure, styles)
    return figure


def recall_curves(results: Results, x: str = "memories", title: str = "") -> Figure:
    """A panel for each metric against the number of memories, or the column `x`."""
    measured = measured_in(results.table)
    shown = [name for name in results.settings.get("panels") or () if name in measured]
    shown = shown or [name for name in measured if METRICS[name].shown]
    caption = " ".join(READING_ISR if name == "isr" else _reading(name) for name in shown)
    if "task" in results.summary:
        glyphs = scored_glyphs(results)
        title = title or f"Trained models' recall of {glyphs} as memories are added"
        caption += f" The scores are for a test on {glyphs}, whichever characters are pictured."
    title = (title or "Recall as memories are added") + conditions(results)
    return metric_chart(results.table, shown, title, caption, x)


def _reading(name: str) -> str:
    return f"{METRICS[name].label}: {METRICS[name].axis}."


def isr_chart(table: pd.DataFrame, title: str, x: str = "memories", caption: str = "") -> Figure:
    """ISR against the number of memories, or the column `x`: measured over predicted."""
    caption = caption or (
        f"{READING_ISR} A point is the median over the queries. A prediction is a root mean "
        "square, which a few bad recalls can raise, so the points may lie below it."
    )
    return metric_chart(table, ["isr"], title, caption, x)


def capacity_chart(results: Results) -> Figure:
    """Capacity against the key dimension. A triangle means more than the search reached."""
    table, by_isr = results.table, results.summary["criterion"] == "isr"
    meaning = "ISR reaches 1" if by_isr else "half are still identified"
    labels, caption = common.labels_of(table), "How many memories each store holds, by key size."
    if beyond := ", ".join(labels[table["more_than"].notna()].unique()):
        caption += " A grey triangle marks where the search ended, for a store that was not yet"
        caption += f" full ({beyond})."
    figure, (axes,) = chart(f"Capacity: the memories at which {meaning}", caption=caption)
    styles, reached = looks(labels), table["capacity"].fillna(table["more_than"]).fillna(1)
    common.doubling_axis(axes, table["dim"], "key dimension d")
    common.decade_axis(axes, min(reached.min(), 10), max(2 * reached.max(), 100), "memories")
    for label, rows in table.groupby(labels):
        look = styles[str(label)]
        predicted = rows["capacity_predicted"].replace(math.inf, math.nan)
        axes.plot(rows["dim"], predicted, **common.guide_style(common.PREDICTED, look.colour))
        axes.plot(rows["dim"], rows["capacity"], **look.line)
    axes.plot(table["dim"], table["more_than"], **common.guide_style(common.BEYOND, grey()))
    add_legend(figure, styles)
    return figure


def error_chart(table: pd.DataFrame) -> Figure:
    """How far each store's recall is from the trained layer's output."""
    figure, (axes,) = chart(
        "The layer's output, rebuilt as a recall",
        caption="The distance between the trained layer's output and each store's recall of the "
        "same training steps. Near 1e-7, only rounding separates the two.",
    )
    styles = looks(common.labels_of(table))
    common.doubling_axis(axes, table["memories"], "training inputs seen")
    low, high = max(min(table["error"].min(), 1e-7), 1e-9), max(table["error"].max(), 1)
    common.decade_axis(axes, low, high, "relative difference")
    for label, rows in table.groupby(common.labels_of(table)):
        common.plot_mean(axes, rows, "error", styles[str(label)], low)
    add_legend(figure, styles)
    return figure
