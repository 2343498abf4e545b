"""`demo recall` for trained models: the same pictures and curves, at any numbers of memories."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from toyformer import console
from toyformer.evaluation.examination import examine
from toyformer.evaluation.ranking import merge_animations
from toyformer.evaluation.trained import TrainedModel
from toyformer.memories import grids
from toyformer.results import Results


def measure_trained_recall(
    models: dict[str, list[TrainedModel]],
    text: str | None,
    memories: Sequence[int] | None,
    similarity: float | None,
    seed: int,
    scenario: str | None,
) -> Results:
    """Examine the models afresh, on their held-out glyphs. What is None stays as in training."""
    prepared = {
        label: [_prepared(model, text, memories, similarity, scenario) for model in same]
        for label, same in models.items()
    }
    examined: dict[str, list[Results]] = {}
    with console.progress("recall", len(prepared)) as advance:
        for label, same in prepared.items():
            examined[label] = [examine(model, text, seed) for model in same]
            advance()
    tables = [run.table.assign(label=label) for label, runs in examined.items() for run in runs]
    results = Results("recall", pd.concat(tables, ignore_index=True))
    results.summary["task"] = next(iter(models.values()))[0].task.recipe.task
    merge_animations(results, examined)
    return results


def _prepared(
    model: TrainedModel,
    text: str | None,
    memories: Sequence[int] | None,
    similarity: float | None,
    scenario: str | None,
) -> TrainedModel:
    task = model.task
    changes: dict[str, Any] = {"similarity": similarity or task.recipe.similarity}
    if scenario is not None:
        changes["scenario"] = scenario
    if memories or not task.fixed_memories:
        shown = 1 if text is None else len(task.including(text).glyphs.distinct_rows(text)[0])
        held_out = len(task.glyphs.splits[task.split])
        grid = grids.fitted(memories, 4, 2048, held_out, f"{task.split} glyphs")
        grids.with_room_for(shown, grid, asked=bool(memories))
        changes["memories"] = tuple(grid)
    return TrainedModel(model.transformer, task.changed(**changes))
