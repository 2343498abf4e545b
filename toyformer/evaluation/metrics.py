"""How a recall is scored, and the table of all that is known about each column of results."""

import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures

NEAR_ENOUGH = 0.25
"""A pixel this near to its value is right too, or middle grey would be right only by chance."""


RIVALS = 1024
"""The glyphs that recalls are compared with at a time: few enough to stay in the cache."""


def identified(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether each recall is nearer to the right glyph than to any other.

    It is `glyphs.nearest(drawn) == rows`, but quicker: a recall drops out once it is beaten.
    """
    centred, wanted = glyphs.centred(drawn), rows.flatten()
    own = (centred * glyphs.directions[wanted]).sum(-1)
    standing = torch.ones_like(wanted, dtype=torch.bool)
    for number, rivals in enumerate(glyphs.directions.split(RIVALS)):
        scores = centred[standing] @ rivals.T
        place = wanted[standing]
        here = place // RIVALS == number
        scores[here, place[here] % RIVALS] = -math.inf  # a glyph is not its own rival
        standing[standing.clone()] = scores.amax(-1) < own[standing]
    return standing.view(rows.shape)


def right_pixels(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether each pixel lies on the right side of middle grey."""
    wanted = glyphs.pixels[rows]
    return ((drawn > 0.5) == (wanted > 0.5)) | ((drawn - wanted).abs() < NEAR_ENOUGH)


def exact(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> Tensor:
    """Whether every pixel of each recall is right."""
    return right_pixels(drawn, rows, glyphs).flatten(-2).all(-1)


class LogScale(NamedTuple):
    """A logarithmic axis."""

    always_shown: tuple[float, float]
    zero: float = 0
    """Values up to this are drawn as zero."""
    cap: float = math.inf
    """The axis goes no higher."""
    headroom: float = 1.5
    """Its top, as a multiple of the largest value."""


class Column(NamedTuple):
    """What tables, figures, report.html and W&B know about a column."""

    heading: str
    about: str
    """A plain explanation, for report.html."""
    title: str = ""
    """Of its panel among the curves."""
    axis: str = ""
    """What the numbers mean, as a figure's axis says it."""
    format: str = ""
    """Of its cell in the ranking. Without one, it is written as a count."""
    measure: Callable[[Pictures, Indices, GlyphSet], Tensor] | None = None
    """Numbers whose mean is the metric. None if a task or an experiment measures it."""
    shown: bool = True
    """Whether a metric gets a panel among the curves and a column in the ranking."""
    log: LogScale | None = None
    guides: tuple[str, ...] = ()
    """Columns that are drawn beside it as thin lines, such as its prediction."""


METRICS = {
    "isr": Column(
        "ISR",
        "The interference-to-signal ratio: what the other memories add to a recall, over what "
        "the wanted one adds. Recall fails above 1.",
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
        measure=identified,
    ),
    "exact": Column(
        "exact",
        "The share of recalls in which every pixel is right.",
        title="Exact",
        axis="every pixel is right",
        format=".1%",
        measure=exact,
    ),
    "pixel_accuracy": Column(
        "pixels",
        "The share of pixels that are right.",
        title="Pixels",
        axis="pixels that are right",
        format=".1%",
        measure=right_pixels,
        shown=False,
    ),
    "bits_per_parameter": Column(
        "bits per parameter",
        "The bits of random bitmaps that the model gives back, for each of its parameters.",
        title="Bits per parameter",
        axis="bits stored / parameters",
        format=".2f",
    ),
}
"""A row here reaches validation, results.csv, the curves, the ranking and W&B."""

CURVES = ChainMap(METRICS).new_child(
    {
        "isr_predicted": Column(
            "(predicted)", "The ISR that the store's formula gives, with no experiment."
        ),
        "isr_random": Column(
            "predicted for random keys", "The same formula's ISR, had the keys been random."
        ),
        "capacity": Column(
            "measured",
            "The capacity: the number of memories at which recall starts to fail.",
            axis="memories",
            log=LogScale((10, 50), headroom=3),
            guides=("capacity_predicted", "more_than"),
        ),
        "capacity_predicted": Column("(predicted)", "The capacity that the store's formula gives."),
        "error": Column(
            "difference",
            "The distance of a recall from the layer's output, divided by the length of that "
            "output.",
            axis="relative difference",
            log=LogScale((1e-7, 1), zero=1e-9),
        ),
    }
)
"""The metrics, and the other columns that are drawn and logged as lines."""

_LOSS = Column(
    "loss", "The cross-entropy of a pixel.", axis="loss for a pixel", log=LogScale((0.1, 1))
)
COLUMNS = CURVES.new_child(
    {
        "memories": Column("M", "The number of memories that are stored at once.", axis="memories"),
        "age": Column(
            "age",
            "How many memories were written after the one that is asked for.",
            axis="age: memories written since",
        ),
        "dim": Column(
            "d", "The key dimension: how many numbers make up a key.", axis="key dimension d"
        ),
        "step": Column("step", "The training steps so far.", axis="training steps"),
        "train/loss": _LOSS._replace(title="Training"),
        "val/loss": _LOSS._replace(title="Validation"),
        "taken_for": Column("taken for", "The glyph that is nearest to what the model drew."),
        "target_share": Column(
            "target's share", "The wanted memory's part of all the weight in the recall."
        ),
        "share": Column(
            "heaviest", "The memories that weighed most, with their parts of all the weight."
        ),
    }
)
"""The curves, and the other columns of results.csv and history.csv."""

MODEL_FACTS = {
    "half_identified": Column(
        "M at half\nidentified",
        "The number of memories M at which only half of the recalls are still identified. "
        "With > or <, that lies beyond the numbers that were tested.",
    ),
    "capacity": Column(
        "M at\nISR 1",
        "The measured capacity: the number of memories at which interference is as strong as "
        "the signal.",
    ),
    "capacity_at_least": Column(
        "M at ISR 1, at least",
        "The capacity or, if that lies beyond the test, the most memories tested.",
        shown=False,
    ),
    "capacity_predicted": Column(
        "predicted",
        "The capacity that the store's formula gives for random keys. Beyond the numbers that were "
        "tested, a trained model need not follow it, so no number is given.",
    ),
    "lr": Column("lr", "The learning rate: the size of a training step.", format="g"),
    "parameters": Column("params", "How many numbers the model learns."),
    "state_size": Column(
        "state", "How many numbers the model keeps for one sequence, at the most memories tested."
    ),
    "steps_per_second": Column(
        "steps/s", "Training steps in a second, on the machine that ran it.", format=".3g"
    ),
}
"""One number for a whole model. In the ranking, they follow the score and the metrics."""

CAPACITIES = ("half_identified", "capacity", "capacity_predicted")
"""The facts that are numbers of memories. A ranking gives none that lies beyond the test."""

SCORE = Column(
    "score",
    "The mean of identified and exact over all numbers of memories, ± its standard deviation "
    "over seeds. It ranks the models.",
    axis="score",
)
COLUMNS |= {"score": SCORE, "state_size": MODEL_FACTS["state_size"]}


def ranked_columns() -> dict[str, Column]:
    """The columns of a ranking that follow the score."""
    return {name: column for name, column in (METRICS | MODEL_FACTS).items() if column.shown}


def measured_in(table: pd.DataFrame, columns: Iterable[str] = METRICS) -> list[str]:
    """Those of these columns that hold any value."""
    return [name for name in columns if name in table and table[name].notna().any()]


def glyph_scores(drawn: Pictures, rows: Indices, glyphs: GlyphSet) -> dict[str, float]:
    """Every metric that can be read off the drawings of the glyphs in `rows`."""
    return {
        name: metric.measure(drawn.cpu(), rows, glyphs).double().mean().item()
        for name, metric in METRICS.items()
        if metric.measure is not None
    }


def score(table: pd.DataFrame) -> float:
    """The one number that ranks models: the mean of `identified` and `exact` over all M."""
    return float((table["identified"].mean() + table["exact"].mean()) / 2)


def isr_reaches_one(memories: Sequence[float], ratios: Sequence[float]) -> float:
    """The first M with ISR 1, or infinity. ISR² is linear in M, so that is what is interpolated."""
    return _crossing([1, *memories], [0, *(ratio**2 for ratio in ratios)], 1)


def identified_falls_to_half(memories: Sequence[float], shares: Sequence[float]) -> float:
    """The first M at which half are identified: infinity if later, NaN if earlier than all."""
    return math.exp(_crossing([math.log(m) for m in memories], [-s for s in shares], -0.5))


def _crossing(xs: Sequence[float], rising: Sequence[float], level: float) -> float:
    if rising and not rising[0] < level:
        return math.nan
    for (x0, y0), (x1, y1) in itertools.pairwise(zip(xs, rising, strict=False)):
        if not y1 < level:  # a NaN ends the search too, and gives NaN
            return x0 + (level - y0) / (y1 - y0) * (x1 - x0)
    return math.inf
