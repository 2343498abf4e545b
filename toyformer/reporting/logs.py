"""What goes into a W&B run, and under which names."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import pandas as pd
import wandb

from toyformer.evaluation.inspection import Inspection
from toyformer.evaluation.metrics import METRICS
from toyformer.files import file_name
from toyformer.reporting.animation import enlarged
from toyformer.reporting.axes import labels_of
from toyformer.reporting.glyph_figures import Ink
from toyformer.reporting.inspection import heaviest_strips
from toyformer.reporting.tables import ranking
from toyformer.reporting.view import ANIMATION, pictures_among
from toyformer.results import Results

STEP = "trainer/global_step"
FACTS = (
    *("val/score", "test/score", "capacity", "capacity_predicted", "half_identified"),
    *("parameters", "state_size", "steps_per_second", "bits_per_parameter"),
)


def _curves() -> list[str]:
    return [*METRICS, "isr_predicted"]


def define_axes(run: wandb.Run) -> None:
    """Training against the step and recall against memories, so that runs overlay by themselves."""
    run.define_metric(STEP, hidden=True)
    run.define_metric("memories", hidden=True)
    for pattern in ("train/*", "val/*"):
        run.define_metric(pattern, step_metric=STEP)
    for curve in _curves():  # by exact name, which wins over any pattern that a logger adds
        run.define_metric(f"recall/{curve}", step_metric="memories")


def log_progress(run: wandb.Run, step: int, drawn: dict[int, Ink]) -> None:
    """What the model draws so far, at each number of memories."""
    pictures = [wandb.Image(enlarged(drawn[count]), caption=f"M = {count}") for count in drawn]
    run.log({"val/pictures": pictures, STEP: step})


def log_heaviest(run: wandb.Run, step: int, seen: Inspection) -> None:
    """One recall so far, beside the glyphs that weighed most in each layer and head."""
    pictures = [wandb.Image(strip, caption=caption) for strip, caption in heaviest_strips(seen)]
    run.log({"val/heaviest": pictures, STEP: step})


def log_model(run: wandb.Run, results: Results, files: Sequence[str]) -> None:
    """A finished model's curves and facts, and as an artifact the files that `load_model` needs."""
    assert results.folder is not None
    define_axes(run)
    for row in results.table.to_dict("records"):
        curves = {f"recall/{name}": row[name] for name in _curves() if pd.notna(row.get(name))}
        run.log({"memories": row["memories"], **curves})
    log_results(run, results)
    facts = {name: cast(float, results.summary.get(name, math.nan)) for name in FACTS}
    finite = {name: value for name, value in facts.items() if math.isfinite(value)}
    run.log({STEP: results.summary["steps"], "val/score": finite["val/score"]})  # for sweeps
    run.summary.update(finite | {"status": "finished"})
    if facts["capacity"] == math.inf:
        run.summary["capacity_more_than"] = int(results.table["memories"].max())
    artifact = wandb.Artifact(f"model-{file_name(results.summary['store'])}-{run.id}", "model")
    for name in files:
        copy = Path(run.dir, "model", name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(results.folder / name, copy)
        artifact.add_file(str(copy), name, policy="immutable", skip_cache=True)
        if run.offline:  # a run's own files are found wherever `wandb sync` is started
            run.save(copy, base_path=run.dir, policy="end", glob=False)
    run.log_artifact(artifact)


def log_results(run: wandb.Run, results: Results) -> None:
    """The table and the figures."""
    assert results.folder is not None
    media: dict[str, Any] = {"results": _table(results.table)}
    for name in pictures_among(results.summary["files"]):
        path = str(results.folder / name)
        shown = wandb.Video(path, format="gif") if name == ANIMATION else wandb.Image(path)
        media[f"figures/{Path(name).stem}"] = shown
    if "members" in results.summary:
        header, rows = ranking(results)
        media["ranking"] = _table(
            pd.DataFrame(rows, columns=[h.replace("\n", " ") for h in header])
        )
    run.log(media)


def log_demo(run: wandb.Run, results: Results) -> None:
    """The results of any command but a single training."""
    if "ranking" not in results.summary:
        _log_curves(run, results.table)
    log_results(run, results)


def _log_curves(run: wandb.Run, table: pd.DataFrame) -> None:
    """A demo is one run, so each store's curve has a name of its own: `isr/relu2`."""
    axis = next((name for name in ("age", "memories") if name in table), "dim")
    columns = [
        name
        for name in (*_curves(), "capacity", "capacity_predicted", "error", "isr_random")
        if name in table
    ]
    if axis not in table or not columns:
        return
    run.define_metric(axis, hidden=True)
    for column in columns:
        run.define_metric(f"{column}/*", step_metric=axis)
    means = table.groupby([axis, labels_of(table)])[columns].mean()
    for position, rows in means.groupby(level=0):
        points = {
            f"{column}/{label}": value
            for column in columns
            for label, value in rows[column].droplevel(0).items()
            if math.isfinite(value)
        }
        run.log({axis: position, **points})


def _table(table: pd.DataFrame) -> wandb.Table:
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(table))  # it would cut the rest in silence
    plain = table.replace([math.inf, -math.inf], math.nan).astype(object)
    return wandb.Table(list(table.columns), plain.where(plain.notna(), None).to_numpy().tolist())
