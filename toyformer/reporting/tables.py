"""Results as a short table of text, the same in the terminal and in the report."""

import math
from typing import Any

import pandas as pd

from toyformer.reporting.axes import labels_of
from toyformer.reporting.bars import verdict
from toyformer.results import Results, number

Table = tuple[list[str], list[list[str]]]
MOST_COLUMNS = 6


def summarise(results: Results) -> Table:
    """A header, and a row for each store."""
    table = results.table
    if "ranking" in results.summary:
        return _ranking(results.summary["ranking"])
    if table.empty or results.kind == "glyphs":
        return [], []
    if results.kind == "capacity":
        return _pivot(table, "dim", "d = {}", _capacity, "store: measured (predicted)")
    if results.kind == "weights":
        return _pivot(table, "memories", "M = {:,}", lambda row: verdict(row["isr"]), "store")
    if results.kind == "gradient":
        return _pivot(
            table, "memories", "M = {:,}", lambda row: f"{row['error']:.1e}", "difference"
        )
    if results.kind == "recall":
        return _pivot(table, "memories", "M = {:,}", _shares, "identified / exact")
    return _pivot(table, "memories", "M = {:,}", _isr, "ISR (predicted)")


def _pivot(table: pd.DataFrame, column: str, heading: str, cell: Any, corner: str) -> Table:
    counts = table[column].value_counts()
    shared = sorted(counts.index[counts == counts.max()])
    shown = shared[:: -math.ceil(len(shared) / MOST_COLUMNS)][::-1]
    rows = []
    for label, own in table.groupby(labels_of(table), sort=False):
        cells = {row[column]: cell(row) for row in own.to_dict("records")}
        rows.append([str(label), *(cells.get(value, "") for value in shown)])
    return [corner, *map(heading.format, shown)], rows


def _shares(row: dict[str, Any]) -> str:
    return f"{row['identified']:.0%} / {row['exact']:4.0%}"


def _isr(row: dict[str, Any]) -> str:
    measured, predicted = (0 if row[key] < 1e-9 else row[key] for key in ("isr", "isr_predicted"))
    return f"{measured:.3g}" + ("" if math.isnan(predicted) else f" ({predicted:.3g})")


def _capacity(row: dict[str, Any]) -> str:
    beyond = not math.isnan(row["more_than"])
    measured = f"more than {row['more_than']:,.0f}" if beyond else _count(row["capacity"])
    predicted = _count(row["capacity_predicted"], "never")
    return f"{measured} ({predicted})" if predicted else measured


def _count(value: Any, if_infinite: str = "") -> str:
    value = number(value)
    if not math.isfinite(value):
        return if_infinite if value > 0 else ""
    return f"{value:,.0f}" if value < 1e7 else f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def _ranking(entries: list[dict[str, Any]]) -> Table:
    rows = []
    for rank, entry in enumerate(entries, 1):
        if not entry["seeds"]:
            rows.append({"store": f"-. {entry['label']}", "score": entry["status"]})
            continue
        beyond, spread = f"> {entry['most_memories']:,}", number(entry["spread"])
        bits = entry.get("bits_per_parameter")
        rows.append(
            {
                "store": f"{rank}. {entry['label']}",
                "score": f"{entry['score']:.3f}"
                + ("" if math.isnan(spread) else f" ± {spread:.3f}"),
                "identified": f"{entry['identified']:.1%}",
                "exact": f"{entry['exact']:.1%}",
                "M at half\nidentified": _count(entry["half_identified"], beyond),
                "M at\nISR 1": _count(entry["capacity"], beyond),
                "predicted": _count(entry["capacity_predicted"], "never"),
                "bits per\nparameter": "" if bits is None else f"{bits:.2f}",
                "lr": f"{entry['lr']:g}",
                "params": _count(entry["parameters"]),
                "state": _count(entry["state_size"]),
                "steps/s": f"{number(entry['steps_per_second']):.3g}",
            }
        )
    header = [title for title in max(rows, key=len) if any(row.get(title) for row in rows)]
    return header, [[row.get(title, "") for title in header] for row in rows]
