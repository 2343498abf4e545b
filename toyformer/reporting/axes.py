"""Axes, lines and legends that the charts share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from toyformer.reporting.style import GREY, Figure, Look

PREDICTED: dict[str, Any] = {"linewidth": 7, "alpha": 0.2, "solid_capstyle": "round", "zorder": 1}
POINT: dict[str, Any] = {"linestyle": "", "markersize": 9, "markerfacecolor": "none"}
LOWEST_ISR, HIGHEST_ISR = 1e-6, 1e3


def short(count: float) -> str:
    """512, 4k or 2M, where k is 1,024."""
    for unit, size in (("M", 2**20), ("k", 2**10)):
        if count >= size and count % size == 0:
            return f"{count // size:.0f}{unit}"
    return f"{count:,.0f}"


def labels_of(table: pd.DataFrame) -> pd.Series:
    """What each row's line is called."""
    return table["label" if "label" in table else "store"]


def doubling_axis(axes: Axes, counts: Iterable[float], label: str, most_ticks: int = 7) -> None:
    """A log axis with ticks at powers of two, or at the counts themselves if those are few."""
    ticks = sorted(set(counts))
    low, high = math.log2(ticks[0]), math.log2(ticks[-1])
    if len(ticks) > 5 and high - low >= 2:
        powers = range(math.ceil(low), math.floor(high) + 1)
        ticks = [2**power for power in powers[:: math.ceil(len(powers) / most_ticks)]]
    apart = ticks[:1]
    for tick in ticks[:: math.ceil(len(ticks) / most_ticks)][1:]:
        if math.log2(tick / apart[-1]) >= (high - low) / (most_ticks + 1):
            apart.append(tick)
    axes.set_xscale("log", base=2)
    axes.set_xticks(apart, minor=False)
    axes.set_xticklabels([short(tick) for tick in axes.get_xticks()])
    axes.minorticks_off()
    axes.set_xlabel(label)
    axes.grid(True)


def decade_axis(axes: Axes, low: float, high: float, label: str, floor: bool = False) -> None:
    """A log axis from `low` to `high`. With `floor`, its lowest tick stands for all below."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [10.0**power for power in powers if power % math.ceil(len(powers) / 10) == 0]
    ticks = [tick for tick in ticks if (2 * low if floor else low) <= tick <= 1.5 * high]
    names = [
        f"{tick:,.0f}" if 1 <= tick < 1e7 else f"{tick:g}".replace("e-0", "e-") for tick in ticks
    ]
    axes.set_yscale("log")
    axes.set_yticks([low] * floor + ticks, ["≈ 0"] * floor + names)
    axes.set_ylim(low / 1.5, high * 1.5)
    axes.minorticks_off()
    axes.set_ylabel(label)


def isr_axis(axes: Axes, measured: ArrayLike) -> float:
    """A log axis for these ratios, with the line at 1. Returns the floor on which zeros lie."""
    ratios = np.asarray(measured, float)
    shown = np.append(ratios[ratios > LOWEST_ISR].clip(max=HIGHEST_ISR), [0.1, 1.5])
    zeros = bool((ratios <= LOWEST_ISR).any())
    low = shown.min() / (4 if zeros else 1)
    decade_axis(axes, low, shown.max(), "interference / signal (ISR)", floor=zeros)
    axes.axhline(1, color=GREY, linewidth=1, zorder=1.8)
    return float(low) if zeros else 0.0


def plot_mean(axes: Axes, rows: pd.DataFrame, column: str, look: Look, floor: float = 0) -> None:
    """A line through the mean over seeds, with bars of one standard deviation."""
    by_count = rows.groupby("memories")[column]
    mean, spread = by_count.mean().clip(lower=floor), by_count.std()
    axes.plot(mean.index, mean, **look.line)
    if spread.notna().any():
        low, high = (mean - spread).clip(lower=floor), mean + spread
        axes.vlines(mean.index, low, high, color=look.colour, linewidth=1.2)


def add_legend(
    figure: Figure, styles: dict[str, Look], predicted: bool, lines: bool = True
) -> None:
    """Beside the axes, where it covers nothing."""
    bare = {} if lines else POINT
    handles: list[Artist] = [Line2D([], [], **look.line | bare) for look in styles.values()]
    names = list(styles)
    if predicted:
        handles.append(Line2D([], [], color="black", **PREDICTED))
        names.append("predicted")
    figure.legend(handles, names, loc="outside right center", fontsize=11 if len(names) < 14 else 9)


def legend_width(labels: Iterable[str]) -> float:
    """The inches to add to a figure so that its legend does not squeeze the axes."""
    return 0.9 + 0.09 * max(len(label) for label in [*labels, "predicted"])
