"""Axes and lines that the charts share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from toyformer.reporting.palette import Look, grey

LOWEST_ISR, HIGHEST_ISR = 1e-6, 1e3
BAND = "± 1 s.d. over seeds"
PREDICTED, RANDOM = "predicted", "predicted for random keys"
BEYOND, REFERENCE = "more than was searched", "reference: not sized to a budget"
GUIDES: dict[str, dict[str, Any]] = {
    PREDICTED: {"marker": "+", "linestyle": "-"},
    RANDOM: {"marker": "x", "linestyle": ":"},
    BEYOND: {"marker": 10, "linestyle": ""},
    REFERENCE: {"marker": "", "linestyle": (0, (6, 3))},
}
"""Thin lines that are no measurement. The legend explains those that a figure shows."""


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
        ticks = [2**power for power in powers[:: -math.ceil(len(powers) / most_ticks)]][::-1]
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


def axis_name(column: str) -> str:
    """What an axis of this column is called."""
    return {"age": "age: memories written since"}.get(column, column)


def count_axis(axes: Axes, counts: Iterable[float], column: str, most_ticks: int = 7) -> None:
    """The axis for a column such as `memories`, or `age`, which starts at 0."""
    counts = set(counts)
    doubling_axis(axes, counts - {0} or {1}, axis_name(column), most_ticks - (0 in counts))
    if 0 in counts:  # which lies one doubling's width to the left of 1
        ticks = [0, *(tick for tick in axes.get_xticks() if tick > 1 or max(counts) <= 32)]
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
        axes.set_xticks(ticks, [short(tick) for tick in ticks])
        axes.minorticks_off()


def decade_axis(axes: Axes, low: float, high: float, label: str, floor: bool = False) -> None:
    """A log axis from `low` to `high`. With `floor`, its lowest tick stands for all below."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [10.0**power for power in powers if power % math.ceil(len(powers) / 10) == 0]
    ticks = [tick for tick in ticks if (2 * low if floor else low) <= tick <= 1.5 * high]
    names = [
        f"{tick:,.0f}" if 1 <= tick < 1e7 else f"{tick:g}".replace("e-0", "e-") for tick in ticks
    ]
    axes.set_yscale("log")
    axes.set_yticks([low] * floor + ticks, ["≈ 0"] * floor + names, usetex=False)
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
    axes.axhline(1, color=grey(), marker="", linewidth=rcParams["axes.linewidth"], zorder=1.8)
    return float(low) if zeros else 0.0


def plot_mean(
    axes: Axes, rows: pd.DataFrame, column: str, look: Look, floor: float = 0, x: str = "memories"
) -> None:
    """A line through the mean over seeds, in a band of one standard deviation."""
    by_count = rows.groupby(x)[column]
    mean, spread = by_count.mean().clip(lower=floor), by_count.std()
    axes.plot(mean.index, mean, label=labels_of(rows).iloc[0], **look.line)
    if spread.notna().any():
        # On a log axis a band must stop short of zero, so it ends at the lowest seed's value.
        least = by_count.min().clip(lower=floor) if axes.get_yscale() == "log" else floor
        low = (mean - spread).where(mean - spread > floor, least)
        plot_band(axes, mean.index, low, mean + spread, look)


def plot_band(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, look: Look) -> None:
    """The spread over seeds. A lone point's is a bar, since its band would have no width."""
    pale: dict[str, Any] = {"color": look.colour, "alpha": 0.25, "label": f"_{BAND}"}
    if np.size(x) == 1:
        axes.vlines(x, low, high, linewidth=1.5 * rcParams["lines.markersize"], **pale)
    else:
        axes.fill_between(x, low, high, linewidth=0, **pale)


def guide_style(name: str, colour: str) -> dict[str, Any]:
    """Keywords for `Axes.plot` that draw one of `GUIDES`. Its marks show behind a measurement's."""
    thin, size = 0.45 * rcParams["lines.linewidth"], rcParams["lines.markersize"]
    return GUIDES[name] | {
        "color": colour,
        "linewidth": thin,
        "markeredgecolor": colour,
        "markeredgewidth": thin,
        "markersize": (2.2 if name == PREDICTED else 1.5) * size,
        "label": f"_{name}",
        "zorder": 1.9,
    }
