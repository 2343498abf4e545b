"""Formatting results as a short table of text, which the terminal and the report both show."""

import math
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import pandas as pd

from toyformer.evaluation.isr import LOST_ISR
from toyformer.reporting.columns import COLUMNS, ranked_columns
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingSummary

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


def format_isr(isr: float, error: float = math.nan) -> str:
    """Format an ISR with the digits that its error allows, and write rounding error as 0."""
    if isr >= LOST_ISR:
        return NO_SIGNAL
    if not isr >= 1e-6:
        return "" if math.isnan(isr) else "0"
    digits = 3
    if error > 0:  # The last digit is the first that is uncertain.
        digits = min(3, max(1, 1 + math.floor(math.log10(isr)) - math.floor(math.log10(error))))
    rounded = float(f"{isr:.{digits}g}")
    return f"{rounded:g}" if rounded < 1000 else format_count(rounded)


def format_isr_cell(row: dict[str, Any]) -> str:
    """Format a row's measured ISR, followed by the predicted one in brackets."""
    measured = format_isr(row["isr"], row["isr_error"])
    if math.isnan(row["isr_predicted"]) or row["isr"] >= LOST_ISR:
        return measured
    return f"{measured} ({format_isr(row['isr_predicted'])})"


def format_count(value: float, if_infinite: str = "") -> str:
    """Format a count so that even a large one fits in a table's cell."""
    if not math.isfinite(value):
        return if_infinite if value > 0 else ""
    return f"{value:,.0f}" if value < 1e7 else f"{value:.1e}".replace("e+0", "e").replace("e+", "e")


def mark_as_reference(name: str, reference: bool) -> str:
    """Append "(reference)" to the name of a variant that fits none of the requested state sizes."""
    return f"{name} (reference)" if reference and "reference" not in name else name


def ranking_table(results: Results[RankingSummary], exclude: Container[str] = ()) -> Table:
    """Return a table with a row for each variant, best first, and without empty columns."""
    ranked_by = results.summary["ranked_by"]
    rows = []
    for variant in results.summary["ranking"]:
        if variant["seeds"]:
            name = mark_as_reference(variant["label"], variant.get("reference", False))
            cells = _ranking_cells(variant, results.table, exclude)
            first: dict[str, str] = {
                heading: cells[heading] for heading in (ranked_by, "capacity", "score")
            }
            rows.append({"store": f"{variant['rank']}. {name}", **first, **cells})
        else:
            rows.append({"store": f"-. {variant['label']}", "score": variant["status"]})
    table = pd.DataFrame(rows).fillna("")
    table = table.loc[:, table.ne("").any()]
    return Table(list(table.columns), table.to_numpy().tolist())


def _ranking_cells(variant: Any, table: pd.DataFrame, exclude: Container[str]) -> dict[str, str]:
    """Return a finished variant's formatted numbers, keyed by their column headings."""
    tested = table["memories"][variant_labels(table) == variant["label"]]
    cells = {"score": _with_error(variant["score"], variant["score_error"], 3)}
    for name, column in ranked_columns().items():
        if name not in variant or name in exclude:
            continue
        value = variant[name]
        if column.format:
            text = format(value, column.format)
        elif name == "capacity":
            text = format_capacity(value, variant["capacity_error"], tested.min(), tested.max())
        elif name == "half_identified":
            value = -math.inf if math.isnan(value) else value
            text = format_capacity(value, math.nan, tested.min(), tested.max())
        else:
            text = format_count(value, if_infinite="unlimited")
        cells[column.heading] = text
    return cells


def format_capacity(value: float, error: float, fewest: int, most: int) -> str:
    """Format a capacity with its error or, if it lies beyond the tested range, as a bound."""
    if not math.isfinite(value):
        return {math.inf: f"> {most:,}", -math.inf: f"< {fewest:,}"}.get(value, "")
    return _with_error(value, error, 1 if 0 < error < 1 else 0)


def _with_error(value: float, error: float, decimals: int) -> str:
    text = f"{value:,.{decimals}f}"
    if math.isnan(error):
        return text
    # A small error is rounded up, so that it is not taken for none.
    return f"{text} ± {error and max(error, 10**-decimals):,.{decimals}f}"
