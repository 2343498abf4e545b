"""A histogram of the cosines between real keys, beside that of random keys."""

import math

import numpy as np

from toyformer.reporting.columns import LogScale
from toyformer.reporting.figures.charts import add_legend, make_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.log_scales import set_log10_y_axis
from toyformer.reporting.figures.palette import GREY, VERMILION, LineStyle
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in

REAL_STYLE = LineStyle(VERMILION)
RANDOM_STYLE = LineStyle(GREY, dashes=(4, 1.6))


def cosine_chart(results: Results) -> Figure:
    """Draw the histogram on a log axis, since the closest pairs decide how a sharp gate does."""
    counts = results.pictures["cosines"]
    dim = results.table["dim"].iloc[0]
    pairs = counts.sum()
    shares = counts / pairs
    cosines = (2 * np.arange(len(counts)) + 1) / len(counts) - 1  # the middle of each bin
    # This is the density of the cosine between two random directions.
    random_shares = (1 - cosines**2) ** ((dim - 3) / 2)
    random_shares /= random_shares.sum()

    figure, (axes,) = make_chart(
        f"Cosines between pairs of keys: {real_keys_in(results.summary)['name']} (d = {dim})",
        caption=f"The histogram counts {pairs:,.0f} pairs of keys. The further their cosines lie "
        "from 0, the more the memories interfere.",
    )
    set_log10_y_axis(axes, [], LogScale(always_shown=(1 / pairs, 1)))
    axes.plot(cosines, shares, **REAL_STYLE.plot_kwargs)
    axes.fill_between(cosines, shares, color=VERMILION, alpha=0.2, linewidth=0)
    axes.plot(cosines, random_shares, **RANDOM_STYLE.plot_kwargs)
    visible_cosines = cosines[np.maximum(shares, random_shares) > 0.5 / pairs]
    axes.set(
        xlabel="cosine",
        ylabel="share of pairs",
        xlim=(visible_cosines[0] - 0.02, visible_cosines[-1] + 0.02),
    )

    rms = math.sqrt(shares @ cosines**2)
    styles = {
        f"these keys: mean {shares @ cosines:z.3f}, RMS {rms:.3f}": REAL_STYLE,
        f"random keys: mean 0, RMS {dim**-0.5:.3f}": RANDOM_STYLE,
    }
    add_legend(figure, styles)
    return figure
