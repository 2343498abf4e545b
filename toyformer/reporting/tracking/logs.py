"""What goes into a W&B run, and under which names."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from toyformer.evaluation.inspection import Inspection
from toyformer.evaluation.metrics import CURVES, MODEL_FACTS
from toyformer.files import file_name
from toyformer.reporting.figures.inspection import heaviest_strips
from toyformer.reporting.figures.pictures import Ink, enlarged, side_by_side
from toyformer.reporting.tables import labels_of, ranking
from toyformer.reporting.view import ANIMATION, pictures_among
from toyformer.results import Results

STEP = "trainer/global_step"
FACTS = ("val/score", "test/score", "bits_per_parameter", *MODEL_FACTS)


def define_axes(run: wandb.Run) -> None:
    """Training against the step and recall against memories, so that runs overlay by themselves."""
    run.define_metric(STEP, hidden=True)
    run.define_metric("memories", hidden=True)
    for pattern in ("train/*", "val/*"):
        run.define_metric(pattern, step_metric=STEP)
    for curve in CURVES:  # by exact name, which wins over any pattern that a logger adds
        run.define_metric(f"recall/{curve}", step_metric="memories")


def log_progress(run: wandb.Run, step: int, drawn: dict[int, Ink]) -> None:
    """What the model draws so far, at each number of memories."""
    pictures = [
        wandb.Image(enlarged(side_by_side(glyphs)), caption=f"M = {count}")
        for count, glyphs in drawn.items()
    ]
    run.log({"val/pictures": pictures, STEP: step})


def log_heaviest(run: wandb.Run, step: int, seen: Inspection) -> None:
    """One recall so far, beside the glyphs that weighed most in each layer and head."""
    pictures = [wandb.Image(strip, caption=caption) for strip, caption in heaviest_strips(seen)]
    run.log({"val/heaviest": pictures, STEP: step})


def log_model(run: wandb.Run, results: Results, files: Sequence[str]) -> None:
    """A finished model's curves and facts, and as an artifact the files that `load_model` needs."""
    assert results.folder is not None
    define_axes(run)
    _log_curves(run, results.table.set_index("memories").filter(list(CURVES)).add_prefix("recall/"))
    log_results(run, results)
    summary: Any = results.summary
    facts = {name: summary[name] for name in FACTS if math.isfinite(summary.get(name, math.nan))}
    run.log({STEP: summary["steps"], "val/score": facts["val/score"]})  # for sweeps
    run.summary.update(facts | {"status": "finished"})
    if summary.get("capacity") == math.inf:
        run.summary["capacity_more_than"] = int(results.table["memories"].max())
    artifact = wandb.Artifact(f"model-{file_name(summary['store'])}-{run.id}", "model")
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
        headings = [heading.replace("\n", " ") for heading in header]
        media["ranking"] = _table(pd.DataFrame(rows, columns=headings))
    run.log(media)


def log_demo(run: wandb.Run, results: Results) -> None:
    """The results of any command but a single training.

    A demo is one run, so each store's curve has a name of its own: `isr/relu2`.
    """
    table = results.table
    axis = next((name for name in ("age", "memories", "dim") if name in table), None)
    columns = [name for name in CURVES if name in table]
    if axis and columns and "ranking" not in results.summary:
        run.define_metric(axis, hidden=True)
        for column in columns:
            run.define_metric(f"{column}/*", step_metric=axis)
        curves = table.pivot_table(columns, index=axis, columns=labels_of(table))
        curves.columns = curves.columns.map("/".join)
        _log_curves(run, curves.replace(math.inf, math.nan))
    log_results(run, results)


def _log_curves(run: wandb.Run, curves: pd.DataFrame) -> None:
    """Each column as a curve of that name, against the index."""
    for position, row in curves.iterrows():
        run.log({str(curves.index.name): position, **row.dropna()})


def _table(table: pd.DataFrame) -> wandb.Table:
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(table))  # it would cut the rest in silence
    plain = table.replace([math.inf, -math.inf], math.nan).astype(object)
    return wandb.Table(list(table.columns), plain.where(plain.notna(), None).to_numpy().tolist())
