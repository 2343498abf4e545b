"""Line charts."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from toyformer.evaluation.metrics import METRICS
from toyformer.reporting import axes as common
from toyformer.reporting.style import GREY, Figure, Look, looks
from toyformer.results import Results
from toyformer.summary import Entry


def _chart(labels: pd.Series, width: float, title: str) -> tuple[Figure, dict[str, Look]]:
    names = list(labels.unique())
    figure = Figure(width + common.legend_width(names), 4.9)
    figure.suptitle(title, x=0.01, ha="left")
    styles = looks(names)
    return figure, {name: styles[name] for name in names}


def _setting(table: pd.DataFrame) -> str:
    dims = ", ".join(str(dim) for dim in sorted(table["dim"].unique()))
    similarity = table["similarity"].min()
    return f"d = {dims}" + (f", query similarity {similarity:g}" if similarity < 1 else "")


def _plot_isr(axes: Axes, table: pd.DataFrame, styles: dict[str, Look]) -> None:
    floor = common.isr_axis(axes, table["isr"])
    for label, rows in table.groupby(common.labels_of(table)):
        look, predicted = styles[str(label)], rows.groupby("memories")["isr_predicted"].mean()
        predicted = predicted.clip(lower=floor, upper=10 * common.HIGHEST_ISR)
        axes.plot(predicted.index, predicted, color=look.colour, **common.PREDICTED)
        common.plot_mean(axes, rows, "isr", look, floor)


def recall_curves(results: Results) -> Figure:
    """A panel for each metric against the number of memories."""
    table, seeds = results.table, results.table["seed"].nunique()
    shown = [name for name, metric in METRICS.items() if metric.shown and name in table]
    shown = [name for name in shown if table[name].notna().any()]
    subject = "Trained models' recall" if "task" in results.summary else "Recall"
    spread = f"; mean ± s.d. of {seeds} seeds" if seeds > 1 else ""
    title = f"{subject} as memories are added ({_setting(table)}{spread})"
    figure, styles = _chart(common.labels_of(table), 1.8 + 3.4 * len(shown), title)
    for axes, name in zip(figure.subplots(1, len(shown)), shown, strict=True):
        common.doubling_axis(axes, table["memories"], "memories", most_ticks=6)
        axes.set(title=METRICS[name].label, ylabel=METRICS[name].axis)
        if name == "isr":
            _plot_isr(axes, table, styles)
            continue
        for label, rows in table.groupby(common.labels_of(table)):
            common.plot_mean(axes, rows, name, styles[str(label)])
        if METRICS[name].format.endswith("%"):
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    common.add_legend(figure, styles, bool(table["isr_predicted"].notna().any()))
    return figure


def isr_chart(table: pd.DataFrame, title: str) -> Figure:
    """ISR against the number of memories, measured over predicted."""
    figure, styles = _chart(table["store"], 7.2, f"{title} ({_setting(table)})")
    axes = figure.subplots()
    common.doubling_axis(axes, table["memories"], "memories", most_ticks=11)
    _plot_isr(axes, table, styles)
    common.add_legend(figure, styles, bool(table["isr_predicted"].notna().any()))
    figure.supxlabel(
        "Recall fails above ISR 1. Points are medians, which lie below the predicted\n"
        "root mean square where a few memories cause most of the interference.",
        fontsize=9,
        color=GREY,
    )
    return figure


def age_chart(results: Results) -> Figure:
    """ISR against the number of memories written since."""
    ages = {k.removeprefix("age/"): v for k, v in results.pictures.items() if k.startswith("age/")}
    title = (
        f"Forgetting among {results.summary['aged_among']:,} memories ({_setting(results.table)})"
    )
    figure, styles = _chart(pd.Series(sorted(ages)), 7.2, title)
    axes = figure.subplots()
    floor = common.isr_axis(axes, np.concatenate([ratios for _, ratios in ages.values()]))
    for name, (age, ratios) in ages.items():
        # The newest alone, since it is the one recalled best, and the rest in some 32 bins.
        by_age = pd.DataFrame({"age": age, "isr": ratios.clip(min=floor)})
        bins = by_age.groupby(np.ceil(32 * age / max(age.max(), 1))).median()
        axes.plot(bins["age"], bins["isr"], **styles[name].line)
    axes.set_xlabel("age: memories written since")
    axes.grid(True)
    common.add_legend(figure, styles, predicted=False)
    return figure


def capacity_chart(results: Results) -> Figure:
    """Capacity against the key dimension. A triangle means more than the search reached."""
    table, by_isr = results.table, results.summary["criterion"] == "isr"
    meaning = "ISR reaches 1" if by_isr else "half are still identified"
    figure, styles = _chart(table["store"], 7.2, f"Capacity: the memories at which {meaning}")
    axes = figure.subplots()
    reached = table["capacity"].fillna(table["more_than"]).fillna(1)
    common.doubling_axis(axes, table["dim"], "key dimension d")
    common.decade_axis(axes, min(reached.min(), 10), max(2 * reached.max(), 100), "memories")
    for name, rows in table.groupby("store"):
        look = styles[str(name)]
        predicted = rows["capacity_predicted"].replace(math.inf, math.nan)
        axes.plot(rows["dim"], predicted, color=look.colour, **common.PREDICTED)
        axes.plot(rows["dim"], rows["capacity"], **look.line)
    if table["more_than"].notna().any():
        axes.plot(table["dim"], table["more_than"], color=GREY, marker=10, markersize=11, ls="")
        beyond = ", ".join(table.dropna(subset="more_than")["store"].unique())
        note = (
            f"A grey triangle: more than the {table['more_than'].max():,.0f} searched ({beyond})."
        )
        figure.supxlabel(textwrap.fill(note, 110, break_on_hyphens=False), fontsize=9, color=GREY)
    common.add_legend(figure, styles, by_isr)
    return figure


def state_chart(entries: list[Entry]) -> Figure:
    """What each model's recall costs in numbers kept for a sequence."""
    labels = pd.Series([str(entry["label"]) for entry in entries])
    figure, styles = _chart(labels, 7.2, "Recall against the state kept for one sequence")
    axes = figure.subplots()
    sizes = [entry["state_size"] for entry in entries]
    for entry, size, look in zip(entries, sizes, styles.values(), strict=True):
        marks = look.line | common.POINT
        axes.errorbar(size, entry["score"], np.nan_to_num(entry["spread"]), **marks)
    low, high = math.floor(math.log2(min(sizes))) - 1, math.ceil(math.log2(max(sizes))) + 1
    most = max(entry["most_memories"] for entry in entries)
    common.doubling_axis(
        axes, 2.0 ** np.arange(low, high + 1), f"numbers kept at {most:,.0f} memories"
    )
    axes.set(ylabel="score: mean of identified and exact", ylim=(0, 1.05))
    common.add_legend(figure, styles, predicted=False, lines=False)
    return figure


def error_chart(table: pd.DataFrame) -> Figure:
    """How far each store's recall is from the trained layer's output."""
    figure, styles = _chart(table["store"], 7.2, "The layer's output, rebuilt as a recall")
    axes = figure.subplots()
    common.doubling_axis(axes, table["memories"], "training inputs seen")
    low, high = max(min(table["error"].min(), 1e-7), 1e-9), max(table["error"].max(), 1)
    common.decade_axis(axes, low, high, "relative difference from the layer")
    for name, rows in table.groupby("store"):
        common.plot_mean(axes, rows, "error", styles[str(name)], low)
    common.add_legend(figure, styles, predicted=False)
    return figure
