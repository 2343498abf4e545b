"""Formatting results as a short table of text, which the terminal and the report both show."""

import math
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import pandas as pd

from toyformer.evaluation.isr import LOST_ISR
from toyformer.reporting.columns import CAPACITIES, COLUMNS, ranked_columns
from toyformer.runs.results import Results
from toyformer.runs.summary import ranking_in

MAX_COLUMNS = 6
NO_SIGNAL = "no signal"


class Table(NamedTuple):
    """A table whose cells are already formatted as text."""

    header: list[str]
    rows: list[list[str]]


def variant_labels(table: pd.DataFrame) -> pd.Series:
    """Return the label of the variant that each row belongs to."""
    return table["label" if "label" in table else "store"]


def stores_by_label(table: pd.DataFrame) -> dict[str, str]:
    return dict(zip(variant_labels(table), table["store"], strict=True))


def x_column(table: pd.DataFrame) -> str:
    """Return the column that the others are plotted against, or "" if the table has none."""
    return next((name for name in ("step", "age", "memories", "dim") if name in table), "")


def pivot(results: Results, corner: str, format_cell: Callable[[Any], str]) -> Table:
    """Return a table with a row for each variant and a column for each of a few x values.

    `format_cell` turns one row of the results into a cell, and `corner` heads the first column.
    """
    table = results.table
    column = x_column(table)
    counts = table[column].value_counts()
    common_x_values = sorted(counts.index[counts == counts.max()])
    x_values = common_x_values[:: -math.ceil(len(common_x_values) / MAX_COLUMNS)][::-1]
    rows = []
    for label, variant_rows in table.groupby(variant_labels(table), sort=False):
        cells = {row[column]: format_cell(row) for row in variant_rows.to_dict("records")}
        rows.append([str(label), *(cells.get(value, "") for value in x_values)])
    header = [corner, *(f"{COLUMNS[column].heading} = {value:,}" for value in x_values)]
    return Table(header, rows)


def format_isr(isr: float) -> str:
    """Format an ISR, and write a value that is only rounding error as 0."""
    if isr >= LOST_ISR:
        return NO_SIGNAL
    if isr < 999:
        return "0" if isr < 1e-6 else f"{isr:.3g}"
    return format_count(isr)  # NaN gives a blank cell


def format_isr_cell(row: dict[str, Any]) -> str:
    """Format a row's measured ISR, followed by the predicted one in brackets."""
    if math.isnan(row["isr_predicted"]) or row["isr"] >= LOST_ISR:
        return format_isr(row["isr"])
    return f"{format_isr(row['isr'])} ({format_isr(row['isr_predicted'])})"


def format_count(value: float, if_infinite: str = "") -> str:
    """Format a count so that even a large one fits in a table's cell."""
    if not math.isfinite(value):
        return if_infinite if value > 0 else ""
    return f"{value:,.0f}" if value < 1e7 else f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def mark_as_reference(name: str, reference: bool) -> str:
    """Append "(reference)" to the name of a variant that fits none of the requested state sizes."""
    return f"{name} (reference)" if reference and "reference" not in name else name


def ranking_table(results: Results, exclude: Container[str] = ()) -> Table:
    """Return a table with a row for each variant, best first, and without empty columns."""
    rows = []
    for rank, variant in enumerate(ranking_in(results.summary), 1):
        if variant["seeds"]:
            name = mark_as_reference(variant["label"], variant.get("reference", False))
            cells = _ranking_cells(variant, results.table, exclude)
            rows.append({"store": f"{rank}. {name}", **cells})
        else:
            rows.append({"store": f"-. {variant['label']}", "score": variant["status"]})
    table = pd.DataFrame(rows).fillna("")
    table = table.loc[:, table.ne("").any()]
    return Table(list(table.columns), table.to_numpy().tolist())


def _ranking_cells(variant: Any, table: pd.DataFrame, exclude: Container[str]) -> dict[str, str]:
    """Return a finished variant's formatted numbers, keyed by their column headings."""
    cells = {"score": f"{variant['score']:.3f}"}
    if not math.isnan(variant["spread"]):
        cells["score"] += f" ± {variant['spread']:.3f}"

    tested_counts = table["memories"][variant_labels(table) == variant["label"]]
    for name, column in ranked_columns().items():
        if name not in variant or name in exclude:
            continue
        value = variant[name]
        if column.format:
            text = format(value, column.format)
        elif name == "half_identified" and math.isnan(value):
            text = f"< {tested_counts.min():,}"
        elif name in CAPACITIES and value > tested_counts.max():
            text = f"> {tested_counts.max():,}"
        else:
            text = format_count(value)
        cells[column.heading] = text
    return cells
