"""The scales of the charts: doublings across, and decades up."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from toyformer.reporting.columns import LogScale


def short(count: float) -> str:
    """512, 4k or 2M, where k is 1,024."""
    for unit, size in (("M", 2**20), ("k", 2**10)):
        if count >= size and count % size == 0:
            return f"{count // size:.0f}{unit}"
    return f"{count:,.0f}"


def doubling_axis(axes: Axes, counts: Iterable[float], label: str, most_ticks: int) -> None:
    """A log x axis with ticks at powers of two, or at the counts themselves if those are few.

    An age of 0 lies one doubling's width to the left of 1.
    """
    places = {count: math.log2(count or 0.5) for count in counts}
    low, high = min(places.values()), max(places.values())
    if len(places.keys() - {0}) > 5 and high - low >= 2:
        places = {int(2**power): power for power in range(math.ceil(low), math.floor(high) + 1)}

    # Crowded ticks are thinned from the end that must keep its own: 0, or else the largest.
    first, *others = sorted(places, reverse=0 not in places)
    ticks = [first]
    for count in others:
        if abs(places[count] - places[ticks[-1]]) > (high - low) / most_ticks:
            ticks.append(count)

    if 0 in places:
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, map(short, ticks))
    axes.set_xlabel(label)
    axes.minorticks_off()
    axes.grid(True)


def decade_axis(axes: Axes, values: ArrayLike, scale: LogScale) -> float:
    """A log y axis for these values. Returns the floor on which zeros lie, or 0 if it has none."""
    values = np.asarray(values, float)
    shown = np.append(values[values > scale.zero].clip(max=scale.cap), scale.always_shown)
    low = shown.min()
    high = scale.headroom * shown.max()
    decades = LogLocator(numticks=12).tick_values(low, high)
    ticks = {tick: _decade_name(tick) for tick in decades if low / 1.5 <= tick <= high}

    floor = 0.0
    if (values <= scale.zero).any():
        floor = low = low / 4
        ticks[floor] = "≈ 0"
    axes.set_yscale("log")
    axes.set_yticks(list(ticks), ticks.values(), usetex=False)
    axes.set_ylim(low / 1.5, high)
    axes.minorticks_off()
    return floor


def _decade_name(tick: float) -> str:
    return f"{tick:,.0f}" if 1 <= tick < 1e7 else f"{tick:g}".replace("e-0", "e-")
