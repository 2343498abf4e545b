"""The charts that only trained models have: score against state, and the long context."""

import math

import numpy as np
import pandas as pd

from toyformer.evaluation.metrics import METRICS
from toyformer.memories.grids import doubling
from toyformer.reporting import axes as common
from toyformer.reporting.curves import READING_ISR
from toyformer.reporting.layout import add_legend, chart
from toyformer.reporting.palette import BLUE, GREEN, ORANGE, PINK
from toyformer.reporting.panels import draw_panel
from toyformer.reporting.style import Figure, looks
from toyformer.reporting.tables import marked
from toyformer.stores import make_store
from toyformer.summary import Entry

LONG_CONTEXT = 2**16
"""Models that were tested among this many memories get the long-context figure."""
POSTS_STORES, POSTS_DIM = ("softmax", "softmax-su", "softmax-qwen", "softmax-yarn"), 64


def state_chart(entries: list[Entry]) -> Figure:
    """What each model's recall costs in numbers kept for a sequence: a curve for each store."""
    table = pd.DataFrame(
        [{"curve": entry["label"], "reference": False, **entry} for entry in entries]
    ).sort_values("state_size", kind="stable")
    caption = "Each model's score against the numbers that it keeps for one sequence. "
    caption += "Higher and further left is better."
    if references := ", ".join(table["label"][table["reference"]]):
        caption += f" For reference only, not sized to a state budget: {references}."
    figure, (axes,) = chart("Recall against the state kept for one sequence", caption=caption)
    # A curve has the look of its smallest model in the other figures.
    by_label, styles = looks(table["label"]), {}
    for curve, rows in table.groupby("curve", sort=False):
        look, sizes, scores = by_label[rows["label"].iloc[0]], rows["state_size"], rows["score"]
        styles[marked(str(curve), bool(rows["reference"].all()))] = look
        axes.plot(sizes, scores, **look.line)
        if rows["spread"].notna().any():
            common.plot_band(axes, sizes, scores - rows["spread"], scores + rows["spread"], look)
        for score in scores[rows["reference"]]:
            axes.axhline(score, **common.guide_style(common.REFERENCE, look.colour))
    powers = np.log2(table["state_size"])
    ticks = 2.0 ** np.arange(math.floor(powers.min()) - 1, math.ceil(powers.max()) + 2)
    most = table["most_memories"].max()
    common.doubling_axis(axes, ticks, f"numbers kept at {most:,.0f} memories")
    axes.set(ylabel="score", ylim=(0, 1.05), xlim=(ticks[0], ticks[-1]))
    add_legend(figure, styles)
    return figure


def long_context_chart(table: pd.DataFrame) -> Figure:
    """The trained models beside the predictions for untrained attention in the post's setting."""
    trained = table.assign(label=common.labels_of(table) + ", trained")
    trained = trained.drop(columns=["isr_predicted", "isr_random"], errors="ignore")
    counts = doubling(int(table["memories"].min()), max(2**20, int(table["memories"].max())))
    predictions = [
        (f"{name}, predicted at d = {POSTS_DIM}", m, make_store(name).predicted_isr(m, POSTS_DIM))
        for name in POSTS_STORES
        for m in counts
    ]
    posts = pd.DataFrame(predictions, columns=["label", "memories", "isr"])
    figure, panels = chart(
        "A trained model in a long context",
        2,
        f"{READING_ISR} The lines without markers are predictions for attention over random keys, "
        "with no training: plain softmax, and three rules that sharpen it as the context grows.",
    )
    own = looks(common.labels_of(table))
    styles = {f"{label}, trained": look for label, look in own.items()}
    # All four are of one family, whose colour the trained softmax has too.
    hues = (BLUE, GREEN, ORANGE, PINK)
    for label, look, hue in zip(
        posts["label"].unique(), looks(POSTS_STORES).values(), hues, strict=True
    ):
        styles[label] = look._replace(hue=hue, marker=("", False))
    draw_panel(panels[0], pd.concat([trained, posts]), "isr", styles)
    draw_panel(panels[1], trained, "exact", styles)
    common.count_axis(panels[1], counts, "memories", 6)
    for axes, name in zip(panels, ("isr", "exact"), strict=True):
        axes.set(title=METRICS[name].label, xlim=panels[0].get_xlim())
    add_legend(figure, styles)
    return figure
