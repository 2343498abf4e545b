"""Examining saved models again, under other conditions than they were trained in."""

from collections.abc import Callable, Sequence
from typing import Any

from toyformer.evaluation.examination import examine
from toyformer.evaluation.ranking import merge
from toyformer.evaluation.trained import TrainedModel
from toyformer.results import Results


def examine_again(
    saved: Sequence[tuple[Results, TrainedModel]],
    changes: dict[str, Any],
    advance: Callable[[float], None],
) -> Results:
    """A ranking of the models of these runs, tested with other settings."""
    # All the tasks first, so that one which refuses the settings does so before any work.
    tasks = [model.task.changed(**changes) for _, model in saved]
    examined = []
    for (run, model), task in zip(saved, tasks, strict=True):
        results = examine(TrainedModel(model.transformer, task), None)
        results.folder = run.folder
        results.settings = run.settings | task.recipe.model_dump(mode="json")
        results.summary = run.summary | results.summary
        results.summary |= {"memories": task.memories, "glyphs": task.glyphs.fingerprint}
        examined.append(results)
        advance(1 / len(saved))
    return merge(examined)
