"""One metric against the number of memories, or their age, on one pair of axes."""

import math

import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from toyformer.evaluation.metrics import METRICS
from toyformer.reporting import axes as common
from toyformer.reporting.style import Look, em, text_width, wrapped

_PREDICTIONS = {"isr_predicted": common.PREDICTED, "isr_random": common.RANDOM}


def measured_in(table: pd.DataFrame) -> list[str]:
    """The metrics that can have a panel."""
    return [name for name in METRICS if name in table and table[name].notna().any()]


def draw_panel(
    axes: Axes,
    table: pd.DataFrame,
    metric: str,
    styles: dict[str, Look],
    x: str = "memories",
    most_ticks: int = 6,
) -> None:
    """A line for each label. ISR has a log axis, and its predictions are drawn too."""
    common.count_axis(axes, table[x], x, most_ticks)
    floor = common.isr_axis(axes, table["isr"]) if metric == "isr" else 0
    meaning = METRICS[metric].axis
    too_long = text_width(meaning) > rcParams["figure.figsize"][1] - 2 * em()
    axes.set_ylabel(wrapped(meaning, 0.7 * text_width(meaning)) if too_long else meaning)
    for label, rows in table.groupby(common.labels_of(table), sort=False):
        common.plot_mean(axes, rows, metric, styles[str(label)], floor, x)
        if metric == "isr":
            _plot_predictions(axes, rows, styles[str(label)], floor, x)
    if METRICS[metric].format.endswith("%"):
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, is_latex=False))


def _plot_predictions(axes: Axes, rows: pd.DataFrame, look: Look, floor: float, x: str) -> None:
    for column, name in _PREDICTIONS.items():
        if column in rows and rows[column].notna().any():
            ratios = rows.groupby(x)[column].mean().clip(floor, 10 * common.HIGHEST_ISR)
            # A log axis has no place for zero unless it has a floor.
            ratios = ratios.where(ratios > 0, math.nan)
            axes.plot(ratios.index, ratios, **common.guide_style(name, look.colour))
