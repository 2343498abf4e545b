"""What is sent to W&B, and under which keys. `withheld_files` names the files that stay local."""

import json
import math
import shutil
import statistics
from pathlib import Path
from typing import Any

import pandas as pd
import wandb
import yaml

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
from toyformer.reporting.wandb_logging.withheld_files import withholding_notice
from toyformer.runs import folder as run_folder
from toyformer.runs import layout
from toyformer.runs.results import Ink, Results, to_ink
from toyformer.runs.summary import DemoSummary, ModelSummary, RankingSummary
from toyformer.support.containers import deduplicate
from toyformer.support.files import safe_file_name
from toyformer.support.paths import short_label, shorten_paths, shorten_paths_in_data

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
ARTIFACT_SETTINGS = (
    "store",
    "label",
    "task",
    "scenario",
    "charset",
    "memories",
    "dim",
    "seed",
    "lr",
)
"""A model's artifact carries these settings as metadata, beside its final metrics."""
MAX_INSPECTED_MEMORIES = 256
"""The recall whose weights are logged has at most this many memories."""


def define_chart_axes(run: wandb.Run) -> None:
    """Plot training against the step and recall against memories, so that runs overlay."""
    run.define_metric(STEP, hidden=True)
    run.define_metric("memories", hidden=True)
    for pattern in ("train/*", "val/*"):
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
        _log_model_artifact(
            run, results, facts | {name: run.config[name] for name in ARTIFACT_SETTINGS}
        )


def _log_model_artifact(
    run: wandb.Run, results: Results[ModelSummary], metadata: dict[str, Any]
) -> None:
    """Log the files that `load_model` needs as an artifact."""
    summary = results.summary
    artifact = wandb.Artifact(
        f"model-{safe_file_name(shorten_paths(summary['store']))}-{run.id}",
        "model",
        metadata=metadata,
    )
    standard_files = (layout.MODEL, layout.CONFIG, layout.GLYPHS, layout.SUMMARY, layout.SEEN)
    for name in (*standard_files, *run_folder.source_file_names(summary)):
        if not (results.folder / name).exists():
            continue
        copy = Path(run.dir, "model", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        _copy_with_short_paths(results.folder / name, copy)
        if run.offline:
            artifact.add_file(str(copy), name, policy="immutable", skip_cache=True)
            # A run's own files are found wherever `wandb sync` is started.
            run.save(copy, base_path=run.dir, policy="end", glob=False)
        else:  # W&B stages a mutable file, so the server is not told this copy's path
            artifact.add_file(str(copy), name, policy="mutable", skip_cache=True)
    run.log_artifact(artifact)


def _copy_with_short_paths(source: Path, copy: Path) -> None:
    if source.name == layout.CONFIG:
        config = shorten_paths_in_data(yaml.safe_load(source.read_bytes()))
        copy.write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8")
    elif source.name == layout.SUMMARY:
        copy.write_text(
            json.dumps(shorten_paths_in_data(json.loads(source.read_bytes())), indent=2)
        )
    else:
        shutil.copyfile(source, copy)


def log_demo(run: wandb.Run, results: Results[DemoSummary]) -> None:
    """Log a demo as one run, in which each store's curve has its own key, such as `isr/relu2`."""
    if withholding_notice(results):  # the sheet of `toyformer glyphs` may show every one of them
        run.summary["glyphs"] = results.summary["glyphs"]
        return
    table = _with_short_paths(results.table)
    axis = x_column(table)
    columns = measured_columns(table, CURVES)
    if axis and columns:
        run.define_metric(axis, hidden=True)
        for column in columns:
            run.define_metric(f"{column}/*", step_metric=axis)
        curves = table.pivot_table(columns, index=axis, columns=variant_labels(table))
        curves.columns = curves.columns.map("/".join)
        _log_curves(run, curves.replace(math.inf, math.nan))
    _log_table_and_figures(run, results)


def log_comparison(run: wandb.Run, results: Results[RankingSummary]) -> None:
    """Log the ranking, and charts that hold their own data and so need no workspace."""
    media: dict[str, Any] = {"ranking": _to_wandb_table(_ranking_dataframe(results))}
    for table in (results.table, results.history):
        x = x_column(table)
        for y in measured_columns(table, [*METRICS, "train/loss", "val/loss"]):
            means = table.groupby(["label", x])[y].mean().dropna().reset_index()
            media[f"charts/{y}"] = wandb.plot.line(
                _to_wandb_table(means), x, y, stroke="label", title=y
            )
    run.log(media)
    _log_table_and_figures(run, results)


def _ranking_dataframe(results: Results[RankingSummary]) -> pd.DataFrame:
    """Return the ranking as plain numbers, so that W&B can sort it. Unmeasured cells are empty."""
    summary = results.summary
    table = pd.DataFrame(summary["ranking"]).set_index("label")
    finished = table[table["seeds"] > 0].drop(columns="status")
    pictures = {}
    for label in summary.get("animations", []):
        frames = results.animation(label)
        counts = [count for count in summary["columns"] if count in frames]
        count = statistics.median_high(counts)
        pictures[label] = _to_wandb_image(frames[count], count)
    table = table[["status"]].join(finished).assign(picture=pd.Series(pictures, dtype=object))
    headings = {
        name: column.heading.replace("\n", " ")
        for name, column in (ranked_columns() | MODEL_FACTS).items()
    }
    measures = deduplicate([summary["ranked_by"], "capacity", "score"])
    numbers = [column for name in measures for column in (name, f"{name}_error")]
    columns = ["label", "rank", "status", "picture", *numbers, "spread", "seeds", "most_memories"]
    table = _with_short_paths(table.reset_index().filter(deduplicate([*columns, *headings])))
    return table.rename(columns=headings | {"label": "store"})


def _log_table_and_figures(run: wandb.Run, results: Results) -> None:
    media: dict[str, Any] = {"results": _to_wandb_table(results.table)}
    for name in image_files(results.summary["files"]):
        path = str(results.folder / name)
        figure = wandb.Video(path, format="gif") if name == ANIMATION else wandb.Image(path)
        media[f"figures/{Path(name).stem}"] = figure
    run.log(media)


def _to_wandb_image(glyphs: Ink, count: int) -> wandb.Image:
    return wandb.Image(enlarge_glyphs(tile_glyphs(glyphs)), caption=f"M = {count}")


def _log_curves(run: wandb.Run, curves: pd.DataFrame) -> None:
    """Log each column as a curve of that name, with the index as its x axis."""
    for position, row in curves.iterrows():
        run.log({str(curves.index.name): position, **row.dropna()})


def _with_short_paths(table: pd.DataFrame) -> pd.DataFrame:
    """Shorten the paths in a table. A path that `compare` varied is in a column and the labels."""
    if "label" in table:
        labels = set(table["label"])
        table = table.assign(label=table["label"].map({x: short_label(x, labels) for x in labels}))
    texts = table.select_dtypes(exclude="number")
    return table.assign(**shorten_paths_in_data(texts.to_dict("list")))


def _to_wandb_table(table: pd.DataFrame) -> wandb.Table:
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(table))  # W&B drops any further rows
    cells = _with_short_paths(table).replace([math.inf, -math.inf], math.nan).astype(object)
    return wandb.Table(list(table.columns), cells.where(cells.notna(), None).to_numpy().tolist())
