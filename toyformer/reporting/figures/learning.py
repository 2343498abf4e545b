"""The learning curves of trained models."""

import pandas as pd

from toyformer.reporting.figures.charts import line_chart
from toyformer.reporting.figures.figure import Figure


def learning_chart(history: pd.DataFrame) -> Figure:
    """Draw the training and validation losses against the training step."""
    caption = (
        "The loss is the cross-entropy of a pixel; guessing costs 0.69. Training batches vary in "
        "their number of memories. The validation batch is always the same."
    )
    title = "The loss as the models learn"
    figure = line_chart(history, ["train/loss", "val/loss"], title, caption)
    for axes in figure.axes:
        # The points are evenly spaced, and too many to mark each.
        axes.set(xscale="linear", xlim=(0, 1.02 * history["step"].max()))
        for line in axes.lines:
            line.set_markevery(0.15)
    return figure
