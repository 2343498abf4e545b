"""The demos' line charts: which columns each shows, and what it says about them."""

from toyformer.reporting.columns import METRICS, measured_in
from toyformer.reporting.figures.layout import line_chart
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.titles import conditions
from toyformer.reporting.tables import labels_of
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

READING_ISR = (
    "ISR is the interference from the other memories over the signal from the one asked for. "
    "Recall fails above 1."
)
READING_PREDICTIONS = (
    f"{READING_ISR} A point is the median over the queries. A prediction is a root mean "
    "square, which a few bad recalls can raise, so the points may lie below it."
)


def recall_curves(results: Results, title: str = "") -> Figure:
    """A panel for each metric, against the number of memories or their age."""
    table = results.table
    shown = measured_in(table, results.settings.get("panels") or ())
    if not shown:
        shown = [name for name in measured_in(table) if METRICS[name].shown]
    caption = " ".join(map(_reading, shown))
    if results.task:
        glyphs = results.origin["facts"].get("Glyphs", "their own glyphs")
        title = title or f"Trained models' recall of {glyphs} as memories are added"
        caption += f" The scores are for a test on {glyphs}, whichever characters are pictured."
    title = title or "Recall as memories are added"
    return line_chart(table, shown, title + conditions(results), caption)


def _reading(name: str) -> str:
    return READING_ISR if name == "isr" else f"{METRICS[name].title}: {METRICS[name].axis}."


def isr_chart(results: Results, title: str, caption: str = READING_PREDICTIONS) -> Figure:
    """ISR against the number of memories or their age: measured over predicted."""
    return line_chart(results.table, ["isr"], title + conditions(results), caption)


def capacity_chart(results: Results[DemoSummary]) -> Figure:
    """Capacity against the key dimension. A triangle means more than the search reached."""
    table = results.table
    full = "ISR reaches 1" if results.summary["criterion"] == "isr" else "half are still identified"
    caption = "How many memories each store holds, by key size."
    if beyond := ", ".join(labels_of(table)[table["more_than"].notna()].unique()):
        caption += (
            " A grey triangle marks where the search ended, for a store that was not yet"
            f" full ({beyond})."
        )
    title = f"Capacity: the memories at which {full}{conditions(results)}"
    return line_chart(table, ["capacity"], title, caption)


def error_chart(results: Results) -> Figure:
    """How far each store's recall is from the trained layer's output."""
    caption = (
        "The distance between the trained layer's output and each store's recall of the "
        "same training steps. Near 1e-7, only rounding separates the two."
    )
    title = f"The layer's output, rebuilt as a recall{conditions(results)}"
    figure = line_chart(results.table, ["error"], title, caption)
    figure.axes[0].set_xlabel("training inputs seen")
    return figure
