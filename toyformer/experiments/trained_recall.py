"""`demo recall` for trained models: the same pictures and curves, at any numbers of memories."""

from collections.abc import Sequence

import pandas as pd

from toyformer.errors import InputError
from toyformer.experiments import grids
from toyformer.experiments.examination import examine
from toyformer.experiments.random_memories import Advance
from toyformer.experiments.ranking import merge_films
from toyformer.experiments.tasks import make_task
from toyformer.experiments.trained import TrainedModel
from toyformer.results import Results


def measure_trained_recall(
    models: dict[str, list[TrainedModel]],
    text: str | None,
    memories: Sequence[int] | None,
    similarity: float | None,
    seed: int,
    advance: Advance = lambda share: None,
) -> Results:
    """Examine the models afresh, on their held-out glyphs."""
    prepared = {
        label: [_prepared(model, text, memories, similarity) for model in same]
        for label, same in models.items()
    }
    examined: dict[str, list[Results]] = {}
    for label, same in prepared.items():
        examined[label] = [examine(model, text, seed) for model in same]
        advance(1 / len(prepared))
    tables = [run.table.assign(label=label) for label, runs in examined.items() for run in runs]
    results = Results("recall", pd.concat(tables, ignore_index=True))
    results.summary["task"] = next(iter(models.values()))[0].task.recipe.task
    merge_films(results, examined)
    return results


def _prepared(
    model: TrainedModel, text: str | None, memories: Sequence[int] | None, similarity: float | None
) -> TrainedModel:
    recipe, glyphs = model.task.recipe, model.task.glyphs
    shown = 1 if text is None else len(model.task_with(text).glyphs.distinct_rows(text)[0])
    if recipe.task == "weights":
        if memories or similarity not in (None, 1):
            raise InputError("a weights model's glyphs are fixed: drop --memories and --similarity")
        return model
    held_out = len(glyphs.splits[model.task.split])
    grid = grids.fitted(memories, 4, 2048, held_out, f"{model.task.split} glyphs")
    grids.with_room_for(shown, grid, asked=bool(memories))
    changes = {"memories": tuple(grid), "similarity": similarity or recipe.similarity}
    return TrainedModel(model.transformer, make_task(recipe.model_copy(update=changes), glyphs))
