"""What tables, figures, the report and W&B say about each column of results."""

import math
from collections import ChainMap
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd


class LogScale(NamedTuple):
    """The limits of a logarithmic axis."""

    always_shown: tuple[float, float]
    zero: float = 0
    """Values up to this one are drawn as zero."""
    cap: float = math.inf
    """Larger values do not extend the axis."""
    headroom: float = 1.5
    """The top of the axis is this multiple of the largest value."""


class Column(NamedTuple):
    """What tables, figures, report.html and W&B know about a column."""

    heading: str
    about: str
    """report.html explains the column with this text."""
    title: str = ""
    """This is the title of the column's panel among the curves."""
    axis: str = ""
    """This label says on a figure's axis what the numbers mean."""
    format: str = ""
    """The ranking formats the column's cells with this spec or, without one, as counts."""
    shown_by_default: bool = True
    """Whether a metric gets a panel among the curves and a column in the ranking."""
    log: LogScale | None = None
    guides: tuple[str, ...] = ()
    """These columns, such as a prediction, are drawn beside this one as thin lines."""


METRICS = {
    "isr": Column(
        "ISR",
        "The interference-to-signal ratio. A recall's signal is the part of it that the wanted "
        "value accounts for, and its interference is the rest. The ISR is the median ratio of "
        "their lengths over the oldest memories, or over those that a scenario or an age asks for. "
        "Recall fails once it reaches 1.",
        title="Interference",
        axis="interference / signal (ISR)",
        log=LogScale((0.1, 1.5), zero=1e-6, cap=1e3),
        guides=("isr_predicted", "isr_random"),
    ),
    "identified": Column(
        "identified",
        "The share of recalls that are nearer to the right glyph than to any other.",
        title="Identified",
        axis="nearest glyph is the right one",
        format=".1%",
    ),
    "exact": Column(
        "exact",
        "The share of recalls in which every pixel is right.",
        title="Exact",
        axis="every pixel is right",
        format=".1%",
        guides=("exact_before",),
    ),
    "pixel_accuracy": Column(
        "pixels",
        "The share of pixels that are right.",
        title="Pixels",
        axis="pixels that are right",
        format=".1%",
        shown_by_default=False,
    ),
    "bits_per_parameter": Column(
        "bits per parameter",
        "The number of bits of random bitmaps that the model has memorised, per parameter.",
        title="Bits per parameter",
        axis="bits stored / parameters",
        format=".2f",
    ),
}
"""A row here gives a metric its panel among the curves, and its place in the ranking and in W&B."""

CURVES = ChainMap(METRICS).new_child(
    {
        "isr_predicted": Column("(predicted)", "The median ISR that the store's formula predicts."),
        "isr_random": Column(
            "predicted for random keys", "The ISR that the same formula predicts for random keys."
        ),
        "capacity": Column(
            "measured",
            "The capacity, which is the number of memories at which the ISR first reaches 1. With "
            "--criterion identified, it is the number at which half of the recalls are identified.",
            axis="memories",
            log=LogScale((10, 50), headroom=3),
            guides=("capacity_predicted", "more_than"),
        ),
        "capacity_predicted": Column(
            "(predicted)", "The capacity that the store's formula predicts."
        ),
        "error": Column(
            "difference",
            "The distance of a recall from the layer's output, divided by the length of that "
            "output.",
            axis="relative difference",
            log=LogScale((1e-7, 1), zero=1e-9),
        ),
    }
)
"""These are the metrics, and the other columns that are drawn and logged as lines."""

_LOSS = Column(
    "loss", "The binary cross-entropy per pixel.", axis="loss per pixel", log=LogScale((0.1, 1))
)
COLUMNS = CURVES.new_child(
    {
        "memories": Column("M", "The number of memories that are stored at once.", axis="memories"),
        "age": Column(
            "age",
            "The number of memories that were written after the target.",
            axis="age: memories written since",
        ),
        "dim": Column("d", "The key dimension.", axis="key dimension d"),
        "step": Column("step", "The number of training steps so far.", axis="training steps"),
        "train/loss": _LOSS._replace(title="Training"),
        "val/loss": _LOSS._replace(title="Validation"),
        "taken_for": Column("taken for", "The glyph that is nearest to what the model drew."),
        "target_share": Column(
            "target's share", "The target's weight, divided by the sum of the absolute weights."
        ),
        "share": Column("heaviest", "The memories with the largest weights, and their shares."),
        "others": Column(
            "the rest", "The number of memories that are not pictured, and their summed share."
        ),
    }
)
"""These are the curves, and the other columns of results.csv and history.csv."""

MODEL_FACTS = {
    "half_identified": Column(
        "M at half\nidentified",
        "The number of memories at which only half of the recalls are still identified. "
        "A > or < means that it lies outside the tested range.",
    ),
    "capacity": Column(
        "capacity",
        "The number of memories at which the ISR of the model's drawings first reaches 1, ± its "
        "standard error. A > or < means that it lies outside the tested range.",
    ),
    "capacity_at_least": Column(
        "capacity, at least",
        "The capacity or, if that lies above the tested range, the largest M that was tested.",
        shown_by_default=False,
    ),
    "capacity_predicted": Column(
        "bare store's\ncapacity",
        "The capacity that the law gives for the store by itself, with random keys and the options "
        "that the layer learned. It is a reference, and does not predict the whole model.",
    ),
    "lr": Column("lr", "The peak learning rate.", format="g"),
    "parameters": Column("params", "The number of parameters."),
    "state_size": Column(
        "state",
        "The size of the recurrent state or KV cache for one sequence, in numbers, at the largest "
        "M that was tested.",
    ),
    "steps_per_second": Column(
        "steps/s", "Training steps per second, on the machine that trained the model.", format=".3g"
    ),
}
"""Each of these is one number for a whole model. The ranking lists them after the metrics."""

SCORE = Column(
    "score",
    "The mean of identified and exact over the tested numbers of memories, ± its standard "
    "error. It ranks the models whose capacity lies outside the tested range, and it ranks all "
    "models under any scenario but all.",
    axis="score",
)
COLUMNS |= {"score": SCORE, "state_size": MODEL_FACTS["state_size"]}


def ranked_columns() -> dict[str, Column]:
    """Return the columns of a ranking, other than the score."""
    return {
        name: column for name, column in (METRICS | MODEL_FACTS).items() if column.shown_by_default
    }


def measured_columns(table: pd.DataFrame, columns: Iterable[str] = METRICS) -> list[str]:
    """Return those of `columns` for which the table holds at least one value."""
    return [name for name in columns if name in table and table[name].notna().any()]
