"""The line charts of results: which columns each shows, and what it says about them."""

from toyformer.reporting.columns import METRICS, measured_columns
from toyformer.reporting.figures.charts import line_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import variant_labels
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

ISR_CAPTION = (
    "The ISR is the length of a recall's interference divided by the length of its signal, and "
    "recall fails once it reaches 1. Each point is the median over the oldest memories, or over "
    "those that a scenario or an age asks for."
)
LONG_CONTEXT = 2**16
"""Models that were tested among this many memories get the long-context figure."""


def recall_curves(results: Results, title: str = "") -> Figure:
    """Draw a panel for each metric, against the number of memories or their age."""
    table = results.table
    metrics = measured_columns(table, results.settings.get("panels") or ())
    if not metrics:
        metrics = [name for name in measured_columns(table) if METRICS[name].shown_by_default]
    caption = " ".join(map(_metric_caption, metrics))
    if results.task:
        glyphs = results.origin["facts"].get("Glyphs", "their own glyphs")
        title = title or f"Trained models' recall of {glyphs} as memories are added"
        caption += f" The scores are for a test on {glyphs}, whichever characters are pictured."
    title = title or "Recall as memories are added"
    return line_chart(table, metrics, title + title_conditions(results), caption)


def _metric_caption(name: str) -> str:
    return ISR_CAPTION if name == "isr" else f"{METRICS[name].title}: {METRICS[name].axis}."


def isr_chart(results: Results, title: str, caption: str = ISR_CAPTION) -> Figure:
    """Draw the measured and the predicted ISR against the number of memories or their age."""
    return line_chart(results.table, ["isr"], title + title_conditions(results), caption)


def long_context_chart(results: Results) -> Figure:
    """Draw the ISR and the share of exact recalls of models that were tested in a long context."""
    title = f"Trained models in a long context{title_conditions(results)}"
    return line_chart(results.table, ["isr", "exact"], title, ISR_CAPTION)


def capacity_chart(results: Results[DemoSummary]) -> Figure:
    """Draw capacity against the key dimension. An arrow marks where the search ended."""
    table = results.table
    criterion = (
        "ISR reaches 1" if results.summary["criterion"] == "isr" else "half are still identified"
    )
    caption = "The chart shows how many memories each store holds at each key dimension."
    if not_full := ", ".join(variant_labels(table)[table["more_than"].notna()].unique()):
        caption += (
            " An arrow above a marker means that the search ended there before the store"
            f" was full ({not_full})."
        )
    title = f"Capacity: the memories at which {criterion}{title_conditions(results)}"
    return line_chart(table, ["capacity"], title, caption)


def error_chart(results: Results) -> Figure:
    """Draw how far each store's recall is from the trained layer's output."""
    caption = (
        "The distance between the trained layer's output and each store's recall of the "
        "same training steps. Near 1e-7, only rounding separates the two."
    )
    title = f"The layer's output, rebuilt as a recall{title_conditions(results)}"
    figure = line_chart(results.table, ["error"], title, caption)
    figure.axes[0].set_xlabel("training inputs seen")
    return figure
