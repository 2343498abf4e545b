"""Results as a short table of text, the same in the terminal and in the report."""

import math
from collections.abc import Callable, Container
from typing import Any

import pandas as pd

from toyformer.evaluation.isr import LOST_ISR
from toyformer.reporting.columns import CAPACITIES, COLUMNS, ranked_columns
from toyformer.runs.results import Results
from toyformer.runs.summary import ranking_in

Table = tuple[list[str], list[list[str]]]
MOST_COLUMNS = 6
NO_SIGNAL = "no signal"


def labels_of(table: pd.DataFrame) -> pd.Series:
    """What each row's line is called."""
    return table["label" if "label" in table else "store"]


def stores_by_label(table: pd.DataFrame) -> dict[str, str]:
    return dict(zip(labels_of(table), table["store"], strict=True))


def axis_of(table: pd.DataFrame) -> str:
    """The column that the others are shown against. It is empty if the table has none."""
    return next((name for name in ("step", "age", "memories", "dim") if name in table), "")


def pivot(results: Results, corner: str, cell: Callable[[Any], str]) -> Table:
    """A row for each store, and a few columns, such as numbers of memories. `cell` writes a row."""
    table = results.table
    column = axis_of(table)
    counts = table[column].value_counts()
    shared = sorted(counts.index[counts == counts.max()])
    shown = shared[:: -math.ceil(len(shared) / MOST_COLUMNS)][::-1]
    rows = []
    for label, own in table.groupby(labels_of(table), sort=False):
        cells = {row[column]: cell(row) for row in own.to_dict("records")}
        rows.append([str(label), *(cells.get(value, "") for value in shown)])
    return [corner, *(f"{COLUMNS[column].heading} = {value:,}" for value in shown)], rows


def isr_text(isr: float) -> str:
    """A ratio, without what is only rounding."""
    if isr >= LOST_ISR:
        return NO_SIGNAL
    if isr < 999:
        return "0" if isr < 1e-6 else f"{isr:.3g}"
    return count_cell(isr)  # which is blank for NaN


def isr_cell(row: dict[str, Any]) -> str:
    """The measured ratio and, in brackets, the predicted one."""
    if math.isnan(row["isr_predicted"]) or row["isr"] >= LOST_ISR:
        return isr_text(row["isr"])
    return f"{isr_text(row['isr'])} ({isr_text(row['isr_predicted'])})"


def count_cell(value: float, if_infinite: str = "") -> str:
    """A large number, short enough for a table."""
    if not math.isfinite(value):
        return if_infinite if value > 0 else ""
    return f"{value:,.0f}" if value < 1e7 else f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def marked(name: str, reference: bool) -> str:
    """A line's name, which must say so if it fits none of the state sizes that were asked for."""
    return f"{name} (reference)" if reference and "reference" not in name else name


def ranking(results: Results, without: Container[str] = ()) -> Table:
    """A row for each model, best first, without the columns that would be empty."""
    rows = []
    for rank, entry in enumerate(ranking_in(results.summary), 1):
        if entry["seeds"]:
            name = marked(entry["label"], entry.get("reference", False))
            cells = _ranking_cells(entry, results.table, without)
            rows.append({"store": f"{rank}. {name}", **cells})
        else:
            rows.append({"store": f"-. {entry['label']}", "score": entry["status"]})
    table = pd.DataFrame(rows).fillna("")
    table = table.loc[:, table.ne("").any()]
    return list(table.columns), table.to_numpy().tolist()


def _ranking_cells(entry: Any, table: pd.DataFrame, without: Container[str]) -> dict[str, str]:
    """A finished model's numbers as text, by their headings."""
    cells = {"score": f"{entry['score']:.3f}"}
    if not math.isnan(entry["spread"]):
        cells["score"] += f" ± {entry['spread']:.3f}"

    tested = table["memories"][labels_of(table) == entry["label"]]
    for name, column in ranked_columns().items():
        if name not in entry or name in without:
            continue
        value = entry[name]
        if column.format:
            text = format(value, column.format)
        elif name == "half_identified" and math.isnan(value):
            text = f"< {tested.min():,}"
        elif name in CAPACITIES and value > tested.max():
            text = f"> {tested.max():,}"
        else:
            text = count_cell(value)
        cells[column.heading] = text
    return cells
