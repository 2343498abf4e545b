"""Results as a short table of text, the same in the terminal and in the report."""

import math
from collections.abc import Callable
from typing import Any

from toyformer.evaluation.metrics import METRICS
from toyformer.reporting.axes import labels_of
from toyformer.results import Results

Table = tuple[list[str], list[list[str]]]
MOST_COLUMNS = 6


def pivot(
    results: Results, corner: str, cell: Callable[[Any], str], column: str = "memories"
) -> Table:
    """A row for each store, and a few columns, such as numbers of memories. `cell` writes a row."""
    table, heading = results.table, {"memories": "M", "dim": "d"}.get(column, column) + " = {:,}"
    counts = table[column].value_counts()
    shared = sorted(counts.index[counts == counts.max()])
    shown = shared[:: -math.ceil(len(shared) / MOST_COLUMNS)][::-1]
    rows = []
    for label, own in table.groupby(labels_of(table), sort=False):
        cells = {row[column]: cell(row) for row in own.to_dict("records")}
        rows.append([str(label), *(cells.get(value, "") for value in shown)])
    return [corner, *map(heading.format, shown)], rows


def isr_cell(row: dict[str, Any]) -> str:
    """The measured ratio and, in brackets, the predicted one."""
    measured, predicted = (0 if row[key] < 1e-9 else row[key] for key in ("isr", "isr_predicted"))
    return f"{measured:.3g}" + ("" if math.isnan(predicted) else f" ({predicted:.3g})")


def count_cell(value: float, if_infinite: str = "") -> str:
    """A large number, short enough for a table."""
    if not math.isfinite(value):
        return if_infinite if value > 0 else ""
    return f"{value:,.0f}" if value < 1e7 else f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def marked(name: str, reference: bool) -> str:
    """A line's name, which must say so if it fits none of the state sizes that were asked for."""
    return f"{name} (reference)" if reference and "reference" not in name else name


def ranking(results: Results) -> Table:
    """A row for each model, best first, without the columns that would be empty."""
    rows = []
    for rank, entry in enumerate(results.summary["ranking"], 1):
        if not entry["seeds"]:
            rows.append({"store": f"-. {entry['label']}", "score": entry["status"]})
            continue
        tested = results.table["memories"][labels_of(results.table) == entry["label"]]
        beyond, spread = f"> {entry['most_memories']:,}", entry["spread"]
        rows.append(
            {
                "store": f"{rank}. {marked(entry['label'], entry.get('reference', False))}",
                "score": f"{entry['score']:.3f}"
                + ("" if math.isnan(spread) else f" ± {spread:.3f}"),
                **{
                    metric.label.lower(): format(entry.get(name), metric.format)
                    for name, metric in METRICS.items()
                    if metric.shown and name in entry
                },
                "M at half\nidentified": count_cell(entry["half_identified"], beyond)
                or f"< {tested.min():,}",
                "M at\nISR 1": count_cell(entry["capacity"], beyond),
                "predicted": count_cell(entry["capacity_predicted"], "never"),
                "lr": f"{entry['lr']:g}",
                "params": count_cell(entry["parameters"]),
                "state": count_cell(entry["state_size"]),
                "steps/s": f"{entry['steps_per_second']:.3g}",
            }
        )
    header = [
        title for title in max(rows, key=len, default={}) if any(row.get(title) for row in rows)
    ]
    return header, [[row.get(title, "") for title in header] for row in rows]
