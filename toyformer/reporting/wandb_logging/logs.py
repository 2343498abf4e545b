"""What goes into a W&B run, and under which names."""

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
    CAPACITIES,
    CURVES,
    METRICS,
    MODEL_FACTS,
    measured_in,
    ranked_columns,
)
from toyformer.reporting.figures.inspection import heaviest_strips
from toyformer.reporting.figures.pictures import enlarged, side_by_side
from toyformer.reporting.tables import axis_of, labels_of
from toyformer.reporting.view import ANIMATION, pictures_among
from toyformer.reporting.wandb_logging.privacy import withholding_notice
from toyformer.runs import folder as files
from toyformer.runs import layout
from toyformer.runs.results import Ink, Results, to_ink
from toyformer.runs.summary import DemoSummary, ModelSummary, RankingSummary
from toyformer.support.files import file_name
from toyformer.support.paths import cut_paths, cut_paths_in, short_label

STEP = "trainer/global_step"
FACTS = ("val/score", "test/score", "test/identified", "test/exact", "bits_per_parameter")
DESCRIPTION = ("store", "label", "task", "scenario", "charset", "memories", "dim", "seed", "lr")
"""The settings that a model's artifact names, beside its facts."""
RANKING = ("label", "rank", "status", "picture", "score", "spread", "seeds", "most_memories")
"""The first columns of the ranking. The metrics and the facts follow, under their headings."""
MOST_INSPECTED = 256
"""The most memories in the recall whose weights are shown."""


def define_axes(run: wandb.Run) -> None:
    """Training against the step and recall against memories, so that runs overlay by themselves."""
    run.define_metric(STEP, hidden=True)
    run.define_metric("memories", hidden=True)
    for pattern in ("train/*", "val/*"):
        run.define_metric(pattern, step_metric=STEP)
    for curve in (*CURVES, "pictures"):  # an exact name wins over any pattern that a logger adds
        run.define_metric(f"recall/{curve}", step_metric="memories")


def log_progress(run: wandb.Run, step: int, model: TrainedModel) -> None:
    """What the model draws so far, and the glyphs that weighed most in one recall."""
    text = model.task.showcase()
    tested = model.task.memories
    pictures = [
        _picture(to_ink(model.draw(text, memories=count)), count)
        for count in model.memory_counts(text, tested)
    ]
    row = {STEP: step, "val/pictures": pictures}
    if model.can_inspect():
        count = max((m for m in tested if m <= MOST_INSPECTED), default=tested[0])
        strips = heaviest_strips(model.look_inside(characters_in(text)[0], count, seed=0))
        row["val/heaviest"] = [wandb.Image(strip, caption=caption) for strip, caption in strips]
    run.log(row)


def log_model(run: wandb.Run, results: Results[ModelSummary]) -> None:
    """A finished model's curves and facts, and its files unless they are withheld."""
    summary: Any = results.summary
    define_axes(run)
    drawn = results.animation(summary["store"])
    pictures = pd.Series({count: _picture(drawn[count], count) for count in summary["columns"]})
    curves = results.table.set_index("memories").filter(list(CURVES)).assign(pictures=pictures)
    _log_curves(run, curves.add_prefix("recall/"))
    _log_table_and_figures(run, results)

    facts = {
        name: summary[name]
        for name in (*FACTS, *MODEL_FACTS)
        if math.isfinite(summary.get(name, math.nan))
    }
    run.log({STEP: summary["steps"], "val/score": facts["val/score"]})  # for sweeps
    run.summary.update(facts | {"status": "finished"})
    if summary["capacity"] == math.inf:
        run.summary["capacity_more_than"] = max(summary["memories"])
    if not withholding_notice(results):
        _log_files(run, results, facts | {name: run.config[name] for name in DESCRIPTION})


def _log_files(run: wandb.Run, results: Results[ModelSummary], about: dict[str, Any]) -> None:
    """The files that `load_model` needs, as an artifact."""
    summary = results.summary
    artifact = wandb.Artifact(
        f"model-{file_name(cut_paths(summary['store']))}-{run.id}", "model", metadata=about
    )
    usual = (layout.MODEL, layout.CONFIG, layout.GLYPHS, layout.SUMMARY, layout.SEEN)
    for name in (*usual, *files.sources(summary)):
        if not (results.folder / name).exists():
            continue
        copy = Path(run.dir, "model", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        _copy_with_paths_cut(results.folder / name, copy)
        if run.offline:
            artifact.add_file(str(copy), name, policy="immutable", skip_cache=True)
            # A run's own files are found wherever `wandb sync` is started.
            run.save(copy, base_path=run.dir, policy="end", glob=False)
        else:  # W&B stages a mutable file, so the server is not told this copy's path
            artifact.add_file(str(copy), name, policy="mutable", skip_cache=True)
    run.log_artifact(artifact)


def _copy_with_paths_cut(source: Path, copy: Path) -> None:
    if source.name == layout.CONFIG:
        config = cut_paths_in(yaml.safe_load(source.read_bytes()))
        copy.write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), "utf-8")
    elif source.name == layout.SUMMARY:
        copy.write_text(json.dumps(cut_paths_in(json.loads(source.read_bytes())), indent=2))
    else:
        shutil.copyfile(source, copy)


def log_demo(run: wandb.Run, results: Results[DemoSummary]) -> None:
    """A demo is one run, so each store's curve has a name of its own: `isr/relu2`."""
    if withholding_notice(results):  # the sheet of `toyformer glyphs` may show every one of them
        run.summary["glyphs"] = results.summary["glyphs"]
        return
    table = _with_paths_cut(results.table)
    axis = axis_of(table)
    columns = measured_in(table, CURVES)
    if axis and columns:
        run.define_metric(axis, hidden=True)
        for column in columns:
            run.define_metric(f"{column}/*", step_metric=axis)
        curves = table.pivot_table(columns, index=axis, columns=labels_of(table))
        curves.columns = curves.columns.map("/".join)
        _log_curves(run, curves.replace(math.inf, math.nan))
    _log_table_and_figures(run, results)


def log_comparison(run: wandb.Run, results: Results[RankingSummary]) -> None:
    """The ranking, and charts that hold their own data, so that they need no workspace."""
    media: dict[str, Any] = {"ranking": _table(_ranking(results))}
    for table in (results.table, results.history):
        x = axis_of(table)
        for y in measured_in(table, [*METRICS, "train/loss", "val/loss"]):
            means = table.groupby(["label", x])[y].mean().dropna().reset_index()
            media[f"charts/{y}"] = wandb.plot.line(_table(means), x, y, stroke="label", title=y)
    run.log(media)
    _log_table_and_figures(run, results)


def _ranking(results: Results[RankingSummary]) -> pd.DataFrame:
    """Numbers alone, so that it sorts. A cell is empty where the test gave no number."""
    summary = results.summary
    table = pd.DataFrame(summary["ranking"]).set_index("label")
    measured = table[table["seeds"] > 0].drop(columns="status")
    measured["rank"] = range(1, len(measured) + 1)
    for name in CAPACITIES:
        measured[name] = measured[name].mask(measured[name] > measured["most_memories"])
    pictures = {}
    for label in summary.get("animations", []):
        drawn = results.animation(label)
        shown = [count for count in summary["columns"] if count in drawn]
        count = statistics.median_high(shown)
        pictures[label] = _picture(drawn[count], count)
    table = table[["status"]].join(measured).assign(picture=pd.Series(pictures, dtype=object))
    headings = {
        name: c.heading.replace("\n", " ") for name, c in (ranked_columns() | MODEL_FACTS).items()
    }
    table = _with_paths_cut(table.reset_index().filter([*RANKING, *headings]))
    return table.rename(columns=headings | {"label": "store"})


def _log_table_and_figures(run: wandb.Run, results: Results) -> None:
    media: dict[str, Any] = {"results": _table(results.table)}
    for name in pictures_among(results.summary["files"]):
        path = str(results.folder / name)
        shown = wandb.Video(path, format="gif") if name == ANIMATION else wandb.Image(path)
        media[f"figures/{Path(name).stem}"] = shown
    run.log(media)


def _picture(glyphs: Ink, count: int) -> wandb.Image:
    return wandb.Image(enlarged(side_by_side(glyphs)), caption=f"M = {count}")


def _log_curves(run: wandb.Run, curves: pd.DataFrame) -> None:
    """Each column as a curve of that name, against the index."""
    for position, row in curves.iterrows():
        run.log({str(curves.index.name): position, **row.dropna()})


def _with_paths_cut(table: pd.DataFrame) -> pd.DataFrame:
    """A setting that `compare` varied may be a path. It has a column, and is part of the labels."""
    if "label" in table:
        labels = set(table["label"])
        table = table.assign(label=table["label"].map({x: short_label(x, labels) for x in labels}))
    texts = table.select_dtypes(exclude="number")
    return table.assign(**cut_paths_in(texts.to_dict("list")))


def _table(table: pd.DataFrame) -> wandb.Table:
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(table))  # it would cut the rest in silence
    plain = _with_paths_cut(table).replace([math.inf, -math.inf], math.nan).astype(object)
    return wandb.Table(list(table.columns), plain.where(plain.notna(), None).to_numpy().tolist())
