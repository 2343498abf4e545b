"""How alike real keys are, beside random ones."""

import math
from collections.abc import Callable

import numpy as np

from toyformer.reporting.layout import add_legend, chart
from toyformer.reporting.palette import GREY, VERMILION, Look
from toyformer.reporting.style import Figure
from toyformer.reporting.view import Figures
from toyformer.results import Results

NO_MARKER = ("", False)


def with_cosines(figures: Callable[[Results], Figures]) -> Callable[[Results], Figures]:
    """A demo's figures and, if its keys were real ones, the histogram of their cosines."""

    def every(results: Results) -> Figures:
        yield from figures(results)
        if "keys" in results.summary:
            yield "cosines", cosine_chart(results)

    return every


def cosine_chart(results: Results) -> Figure:
    """The axis is logarithmic, because the few closest pairs decide how a sharp gate does."""
    counts, dim = results.pictures["cosines"], int(results.table["dim"].iloc[0])
    edges = np.linspace(-1, 1, len(counts) + 1)
    shares, middles = counts / counts.sum(), (edges[:-1] + edges[1:]) / 2
    random = (1 - middles**2) ** ((dim - 3) / 2)  # the density of two random directions' cosine
    random /= random.sum()
    figure, (axes,) = chart(
        f"Cosines between two keys: {results.summary['keys']['name']} (d = {dim})",
        caption=f"A histogram of {counts.sum():,.0f} pairs of keys. The further it reaches from 0, "
        "the more the memories interfere.",
    )
    rms = math.sqrt(shares @ middles**2)
    own = f"these keys: mean {round(shares @ middles, 3) + 0:.3f}, r.m.s. {rms:.3f}"
    styles = {
        own: Look(VERMILION, (), NO_MARKER),
        f"random keys: mean 0, r.m.s. {dim**-0.5:.3f}": Look(GREY, (4, 1.6), NO_MARKER),
    }
    floor = 0.5 / counts.sum()
    for look, heights in zip(styles.values(), (shares, random), strict=True):
        axes.plot(middles, heights.clip(min=floor / 2), **look.line)
    axes.fill_between(middles, floor, shares.clip(min=floor), color=VERMILION, alpha=0.2, lw=0)
    seen = middles[np.maximum(shares, random) > floor]
    axes.set(xlabel="cosine", ylabel="share of the pairs", yscale="log", ylim=(floor, 1))
    axes.set_xlim(seen.min() - 0.02, seen.max() + 0.02)
    ticks = 10.0 ** np.arange(math.ceil(math.log10(floor)), 1)
    axes.set_yticks(
        ticks, [f"{tick:.0e}".replace("e-0", "e-").replace("e+00", "") for tick in ticks]
    )
    axes.minorticks_off()
    add_legend(figure, styles)
    return figure
