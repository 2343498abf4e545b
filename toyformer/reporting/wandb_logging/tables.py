"""Logging tables, and the charts that are drawn from tables.

W&B makes an artifact of every table, and records its file by path. `wandb sync` silently drops
an artifact whose path no longer leads there, but finds a run's own files wherever the run has been
moved. An offline run therefore holds its tables as its own files.
"""

import math

import pandas as pd
import wandb

from toyformer.support.paths import short_label, shorten_paths_in_data


def table_entry(run: wandb.Run, key: str, table: pd.DataFrame) -> dict[str, wandb.Table]:
    """Return what `run.log` takes to log a table under `key`."""
    return {key: _to_wandb_table(run, key, table)}


def line_chart_entry(
    run: wandb.Run, key: str, table: pd.DataFrame, x: str, y: str
) -> dict[str, object]:
    """Return what `run.log` takes to log a chart with a line for each of the table's labels."""
    data = _to_wandb_table(run, f"{key}_table", table)
    return {key: wandb.plot.line(data, x, y, stroke="label", title=y)}


def with_short_paths(table: pd.DataFrame) -> pd.DataFrame:
    """Shorten the paths in a table. A path that `compare` varied is in a column and the labels."""
    if "label" in table:
        labels = set(table["label"])
        table = table.assign(label=table["label"].map({x: short_label(x, labels) for x in labels}))
    texts = table.select_dtypes(exclude="number")
    return table.assign(**shorten_paths_in_data(texts.to_dict("list")))


def _to_wandb_table(run: wandb.Run, key: str, table: pd.DataFrame) -> wandb.Table:
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(table))  # W&B drops any further rows
    cells = with_short_paths(table).replace([math.inf, -math.inf], math.nan).astype(object)
    rows = cells.where(cells.notna(), None).to_numpy().tolist()
    wandb_table = wandb.Table(list(table.columns), rows)
    if run.offline:  # `run.log` makes no artifact of a table that already is one of the run's files
        wandb_table.bind_to_run(run, key, run.step)  # type: ignore[no-untyped-call]
    return wandb_table
