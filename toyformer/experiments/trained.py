"""The demos' experiments with trained models in the place of stores: what `--run` measures.

`demo.publish_trained` hands them over with the test's settings in the place of their training's.
"""

from collections.abc import Sequence

import pandas as pd
import torch

from toyformer import console
from toyformer.errors import InputError
from toyformer.evaluation.examination import examine
from toyformer.evaluation.ranking import merge_animations
from toyformer.evaluation.trained import Models, TrainedModel
from toyformer.memories import grids
from toyformer.results import Results, to_ink

MEMORIES = 256
"""Among so many, `demo weights` recalls unless it is told otherwise."""


def measure_trained_recall(models: Models, memories: Sequence[int] | None, seed: int) -> Results:
    """Examine the models afresh, on their held-out glyphs."""
    for same in models.values():  # first, so that a model which refuses does so before any work
        for model in same:
            _set_memories(model, memories)
    examined = {}
    tables = []
    with console.progress("recall", len(models)) as advance:
        for label, same in models.items():
            examined[label] = [examine(model, seed) for model in same]
            tables += [run.table.assign(label=label) for run in examined[label]]
            advance()
    results = Results("recall", pd.concat(tables, ignore_index=True))
    results.summary["task"] = next(iter(models.values()))[0].task.recipe.task
    merge_animations(results, examined)
    return results


def _set_memories(model: TrainedModel, asked: Sequence[int] | None) -> None:
    task = model.task
    if task.fixed_memories and not asked:
        return
    held_out = len(task.glyphs.splits[task.split])
    grid = grids.fitted(asked, 4, 2048, held_out, f"{task.split} glyphs")
    text = task.showcase()
    shown = task.including(text).glyphs.rows(text).unique()
    grids.with_room_for(len(shown), grid, asked=bool(asked))
    model.task = task.changed(memories=tuple(grid))


def measure_trained_weights(
    models: Models, char: str | None, memories: Sequence[int] | None, seed: int
) -> Results:
    """A row for each of the heaviest memories, in each model, layer and head.

    Row n's glyph is `pictures["heaviest"][n]`, and its recall's `pictures["drawn"][recall]`.
    """
    results = Results("weights", pd.DataFrame())
    tables: list[pd.DataFrame] = []
    heaviest = []
    drawn = []
    for label, same in models.items():
        first = same[0]
        task = first.task
        if not first.can_inspect():
            results.notes.append(f"Left out, since it is no store and has no weights: {label}.")
            continue
        if char is None:
            char = task.showcase()[0]
        results.summary |= {"task": task.recipe.task, "text": char}
        usual = [min(MEMORIES, len(task.glyphs))]
        # Models that hold their glyphs in their weights come one to a number of memories.
        by_count = {model.memory_counts(char, usual)[0]: model for model in same}
        for count in memories or by_count:
            model = by_count.get(count, first)
            seen = model.look_inside(char, count, seed)
            rows = seen.heaviest()
            heaviest.append(seen.pictures[rows.pop("picture").tolist()])
            drawn.append(torch.stack([seen.wanted, seen.drawn]))
            setting = {
                "store": task.store,
                "label": label,
                "memories": count,
                "seed": seed,
                "recall": len(tables),
                "taken_for": seen.taken_for,
            }
            tables.append(pd.DataFrame(setting, rows.index).join(rows))
            results.notes.extend(n for n in model.task.notes(char) if n not in results.notes)
    if not tables:
        raise InputError(f"no weights to look at: {', '.join(models)} is no store")
    if len({pair.shape for pair in drawn}) > 1:
        raise InputError("these models draw glyphs of different sizes: look at one at a time")
    results.table = pd.concat(tables, ignore_index=True)
    results.pictures["heaviest"] = to_ink(torch.cat(heaviest))
    results.pictures["drawn"] = to_ink(torch.stack(drawn))
    return results
