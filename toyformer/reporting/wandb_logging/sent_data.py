"""What is sent to W&B, and under which keys. `withheld_files` names the files that stay local."""

import math
import statistics
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from toyformer.data.glyphs.characters import characters_in
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.reporting.columns import (
    CURVES,
    METRICS,
    MODEL_FACTS,
    measured_columns,
    ranked_columns,
)
from toyformer.reporting.figures.glyph_images import enlarge_glyphs, tile_glyphs
from toyformer.reporting.figures.inspection import top_memories_strips
from toyformer.reporting.tables import variant_labels, x_column
from toyformer.reporting.view import ANIMATION, image_files
from toyformer.reporting.wandb_logging.model_files import log_model_files
from toyformer.reporting.wandb_logging.tables import line_chart_entry, table_entry, with_short_paths
from toyformer.reporting.wandb_logging.withheld_files import withholding_notice
from toyformer.runs.results import Ink, Results, to_ink
from toyformer.runs.summary import DemoSummary, ModelSummary, RankingSummary
from toyformer.support.containers import deduplicate
from toyformer.support.paths import short_label

STEP = "trainer/global_step"
SUMMARY_KEYS = (
    "val/score",
    "test/score",
    "test/score_error",
    "test/identified",
    "test/exact",
    "capacity_error",
    "bits_per_parameter",
)
LINE_CURVES = {
    "isr": "ISR",
    "identified": "Ident",
    "pixel_accuracy": "Pixels",
    "train/loss": "Train loss",
    "val/loss": "Val loss",
}
"""A comparison's own run has these curves for each line, under keys such as `ISR/relu2`.

`wandb leet` opens on that run and sorts its charts by key, capitals first. These keys thus come
before the charts that it makes of each table's size. They are short because it cuts long titles.
"""
MAX_INSPECTED_MEMORIES = 256
"""The recall whose weights are logged has at most this many memories."""


def define_chart_axes(run: wandb.Run) -> None:
    """Plot training against the step and recall against memories, so that runs overlay."""
    run.define_metric(STEP, hidden=True)
    run.define_metric("memories", hidden=True)
    for pattern in ("train/*", "val/*", "learned/*"):
        run.define_metric(pattern, step_metric=STEP)
    for curve in (*CURVES, "pictures"):  # an exact name wins over any pattern that a logger adds
        run.define_metric(f"recall/{curve}", step_metric="memories")


def log_progress(run: wandb.Run, step: int, model: TrainedModel) -> None:
    """Log what the model draws at this step, and the glyphs that weigh most in one recall."""
    text = model.task.showcase()
    tested_counts = model.task.memories
    pictures = [
        _to_wandb_image(to_ink(model.draw(text, memories=count)), count)
        for count in model.memory_counts(text, tested_counts)
    ]
    row = {STEP: step, "val/pictures": pictures}
    if model.can_inspect():
        count = max(
            (m for m in tested_counts if m <= MAX_INSPECTED_MEMORIES), default=tested_counts[0]
        )
        strips = top_memories_strips(model.inspect_recall(characters_in(text)[0], count, seed=0))
        row["val/heaviest"] = [wandb.Image(strip, caption=caption) for strip, caption in strips]
    run.log(row)


def log_model(run: wandb.Run, results: Results[ModelSummary]) -> None:
    """Log a finished model's curves and final metrics, and its files unless they are withheld."""
    summary: Any = results.summary
    define_chart_axes(run)
    frames = results.animation(summary["store"])
    pictures = pd.Series(
        {count: _to_wandb_image(frames[count], count) for count in summary["columns"]}
    )
    curves = results.table.set_index("memories").filter(list(CURVES)).assign(pictures=pictures)
    _log_curves(run, curves.add_prefix("recall/"))
    _log_table_and_figures(run, results)

    facts = {
        name: summary[name]
        for name in (*SUMMARY_KEYS, *MODEL_FACTS)
        if math.isfinite(summary.get(name, math.nan))
    }
    run.log({STEP: summary["steps"], "val/score": facts["val/score"]})  # for sweeps
    run.summary.update(facts | {"status": "finished"})
    if summary["capacity"] == math.inf:
        run.summary["capacity_more_than"] = max(summary["memories"])
    if summary["capacity"] == -math.inf:
        run.summary["capacity_less_than"] = min(summary["memories"])
    if not withholding_notice(results):
        log_model_files(run, results, facts)


def log_demo(run: wandb.Run, results: Results[DemoSummary]) -> None:
    """Log a demo as one run, in which each store's curve has its own key, such as `isr/relu2`."""
    if withholding_notice(results):  # the sheet of `toyformer glyphs` may show every one of them
        run.summary["glyphs"] = results.summary["glyphs"]
        return
    columns = measured_columns(results.table, CURVES)
    _log_curves_by_label(run, results.table, {column: column for column in columns})
    _log_table_and_figures(run, results)


def log_comparison(run: wandb.Run, results: Results[RankingSummary]) -> None:
    """Log the ranking, each line's curves, and charts that overlay the lines in any workspace."""
    media = _ranking_entries(run, results)
    for table in (results.table, results.history):
        columns = measured_columns(table, LINE_CURVES)
        _log_curves_by_label(run, table, {column: LINE_CURVES[column] for column in columns})
        x = x_column(table)
        for y in measured_columns(table, [*METRICS, "train/loss", "val/loss"]):
            means = table.groupby(["label", x])[y].mean().dropna().reset_index()
            media |= line_chart_entry(run, f"charts/{y}", means, x, y)
    run.log(media)
    _log_table_and_figures(run, results)


def _ranking_entries(run: wandb.Run, results: Results[RankingSummary]) -> dict[str, Any]:
    """Return the ranking's table. Only an artifact can hold pictures, so offline they go beside."""
    ranking = _ranking_dataframe(results)
    drawings = []
    for label in results.summary.get("animations", []):
        frames = results.animation(label)
        count = statistics.median_high(m for m in results.summary["columns"] if m in frames)
        drawings.append((label, frames[count], count))
    labels = [entry["label"] for entry in results.summary["ranking"]]
    if not run.offline:
        pictures = {label: _to_wandb_image(glyphs, count) for label, glyphs, count in drawings}
        column = pd.Series([pictures.get(label) for label in labels], dtype=object)
        ranking.insert(list(ranking).index("status") + 1, "picture", column)
        return table_entry(run, "ranking", ranking)
    entries: dict[str, Any] = table_entry(run, "ranking", ranking)
    if drawings:
        entries["ranking/pictures"] = [
            _to_wandb_image(glyphs, count, short_label(label, labels))
            for label, glyphs, count in drawings
        ]
    return entries


def _ranking_dataframe(results: Results[RankingSummary]) -> pd.DataFrame:
    """Return the ranking as plain numbers, so that W&B can sort it. Unmeasured cells are empty."""
    summary = results.summary
    table = pd.DataFrame(summary["ranking"]).set_index("label")
    finished = table[table["seeds"] > 0].drop(columns="status")
    table = table[["status"]].join(finished)
    headings = {
        name: column.heading.replace("\n", " ")
        for name, column in (ranked_columns() | MODEL_FACTS).items()
    }
    measures = deduplicate([summary["ranked_by"], "capacity", "score"])
    numbers = [column for name in measures for column in (name, f"{name}_error")]
    columns = ["label", "rank", "status", *numbers, "spread", "seeds", "most_memories"]
    table = with_short_paths(table.reset_index().filter(deduplicate([*columns, *headings])))
    return table.rename(columns=headings | {"label": "store"})


def _log_table_and_figures(run: wandb.Run, results: Results) -> None:
    media: dict[str, Any] = table_entry(run, "results", results.table)
    for name in image_files(results.summary["files"]):
        path = str(results.folder / name)
        figure = wandb.Video(path, format="gif") if name == ANIMATION else wandb.Image(path)
        media[f"figures/{Path(name).stem}"] = figure
    run.log(media)


def _to_wandb_image(glyphs: Ink, count: int, label: str = "") -> wandb.Image:
    caption = f"{label}, M = {count}" if label else f"M = {count}"
    return wandb.Image(enlarge_glyphs(tile_glyphs(glyphs)), caption=caption)


def _log_curves(run: wandb.Run, curves: pd.DataFrame) -> None:
    """Log each column as a curve of that name, with the index as its x axis."""
    for position, row in curves.iterrows():
        run.log({str(curves.index.name): position, **row.dropna()})


def _log_curves_by_label(run: wandb.Run, table: pd.DataFrame, names: dict[str, str]) -> None:
    """Log the mean of some columns for each line, as `NAME/LABEL`. `names` has their NAMEs."""
    axis = x_column(table)
    if not (axis and names):
        return
    run.define_metric(axis, hidden=True)
    for name in names.values():
        run.define_metric(f"{name}/*", step_metric=axis)
    table = with_short_paths(table)
    curves = table.pivot_table(list(names), index=axis, columns=variant_labels(table))
    curves.columns = curves.columns.map(lambda pair: f"{names[pair[0]]}/{pair[1]}")
    _log_curves(run, curves.replace(math.inf, math.nan))
