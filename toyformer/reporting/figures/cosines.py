"""How alike real keys are, beside random ones."""

import math

import numpy as np

from toyformer.reporting.columns import LogScale
from toyformer.reporting.figures.axes import decade_axis
from toyformer.reporting.figures.layout import add_legend, chart
from toyformer.reporting.figures.palette import GREY, VERMILION, Look
from toyformer.reporting.figures.style import Figure
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in

REAL = Look(VERMILION)
RANDOM = Look(GREY, dashes=(4, 1.6))


def cosine_chart(results: Results) -> Figure:
    """The axis is logarithmic, because the few closest pairs decide how a sharp gate does."""
    counts = results.pictures["cosines"]
    dim = results.table["dim"].iloc[0]
    pairs = counts.sum()
    shares = counts / pairs
    cosines = (2 * np.arange(len(counts)) + 1) / len(counts) - 1  # the middle of each bin
    random = (1 - cosines**2) ** ((dim - 3) / 2)  # the density of two random directions' cosine
    random /= random.sum()

    figure, (axes,) = chart(
        f"Cosines between two keys: {real_keys_in(results.summary)['name']} (d = {dim})",
        caption=f"A histogram of {pairs:,.0f} pairs of keys. The further it reaches from 0, "
        "the more the memories interfere.",
    )
    decade_axis(axes, [], LogScale(always_shown=(1 / pairs, 1)))
    axes.plot(cosines, shares, **REAL.line)
    axes.fill_between(cosines, shares, color=VERMILION, alpha=0.2, linewidth=0)
    axes.plot(cosines, random, **RANDOM.line)
    seen = cosines[np.maximum(shares, random) > 0.5 / pairs]
    axes.set(xlabel="cosine", ylabel="share of the pairs", xlim=(seen[0] - 0.02, seen[-1] + 0.02))

    rms = math.sqrt(shares @ cosines**2)
    looks = {
        f"these keys: mean {shares @ cosines:z.3f}, r.m.s. {rms:.3f}": REAL,
        f"random keys: mean 0, r.m.s. {dim**-0.5:.3f}": RANDOM,
    }
    add_legend(figure, looks)
    return figure
