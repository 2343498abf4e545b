"""The charts' log scales: powers of two on the x axis, and powers of ten on the y axis."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from toyformer.reporting.columns import LogScale


def abbreviate_count(count: float) -> str:
    """Format a power of two as 512, 4k or 2M, and any other count in full.

    Readers know that 64k is 65,536, but they would take 272k for 272,000 and not for 278,528.
    """
    for unit, size in (("M", 2**20), ("k", 2**10)):
        if count >= size and math.log2(count).is_integer():
            return f"{count // size:.0f}{unit}"
    return f"{count:,.0f}"


def set_log2_x_axis(axes: Axes, counts: Iterable[float], label: str, max_ticks: int) -> None:
    """Set a log x axis with ticks at powers of two, or at the counts themselves if they are few.

    An age of 0 lies one doubling's width to the left of 1.
    """
    positions = {count: math.log2(count or 0.5) for count in counts}
    low, high = min(positions.values()), max(positions.values())
    if len(positions.keys() - {0}) > 5 and high - low >= 2:
        positions = {int(2**power): power for power in range(math.ceil(low), math.floor(high) + 1)}

    # Crowded ticks are thinned from the end that must keep its own: 0, or else the largest.
    first, *others = sorted(positions, reverse=0 not in positions)
    ticks = [first]
    for count in others:
        if abs(positions[count] - positions[ticks[-1]]) > (high - low) / max_ticks:
            ticks.append(count)

    if 0 in positions:
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, map(abbreviate_count, ticks))
    axes.set_xlabel(label)
    axes.minorticks_off()
    axes.grid(True)


def set_log10_y_axis(axes: Axes, values: ArrayLike, scale: LogScale) -> float:
    """Set a log y axis for these values. Return the height at which zeros are drawn, or else 0."""
    values = np.asarray(values, float)
    in_range = np.append(values[values > scale.zero].clip(max=scale.cap), scale.always_shown)
    low = in_range.min()
    high = scale.headroom * in_range.max()
    decades = LogLocator(numticks=12).tick_values(low, high)
    ticks = {tick: _format_tick(tick) for tick in decades if low / 1.5 <= tick <= high}

    floor = 0.0
    if (values <= scale.zero).any():
        floor = low = low / 4
        ticks[floor] = "≈ 0"
    axes.set_yscale("log")
    axes.set_yticks(list(ticks), ticks.values(), usetex=False)
    axes.set_ylim(low / 1.5, high)
    axes.minorticks_off()
    return floor


def _format_tick(tick: float) -> str:
    return f"{tick:,.0f}" if 1 <= tick < 1e7 else f"{tick:g}".replace("e-0", "e-")
