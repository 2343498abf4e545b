"""The demos' experiments with trained models in the place of stores: what `--run` measures.

`demo.publish_trained` hands them over with the test's settings in the place of their training's.
"""

import math
from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.errors import InputError
from toyformer.evaluation.examination import add_text, curves, examine, isr_of_best_head
from toyformer.evaluation.inspection import WHY_NONE
from toyformer.evaluation.ranking import merge_animations
from toyformer.evaluation.trained import Models, TrainedModel
from toyformer.experiments.forgetting import ages_among
from toyformer.glyphs.characters import characters_in
from toyformer.results import Results, to_ink
from toyformer.sources import grids
from toyformer.sources.scenarios import OfAge
from toyformer.support import console
from toyformer.tasks.context import ContextTask

MEMORIES = 256
"""Among so many, `demo weights` and `demo forgetting` recall unless they are told otherwise."""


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
            results.notes.append(f"Left out, since {WHY_NONE}: {label}.")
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
        raise InputError(f"{', '.join(models)} has no weights to look at: {WHY_NONE}")
    if len({pair.shape for pair in drawn}) > 1:
        raise InputError("these models draw glyphs of different sizes: look at one at a time")
    results.table = pd.concat(tables, ignore_index=True)
    results.pictures["heaviest"] = to_ink(torch.cat(heaviest))
    results.pictures["drawn"] = to_ink(torch.stack(drawn))
    return results


def measure_trained_forgetting(
    models: Models,
    text: str | None,
    memories: int | None,
    asked: Sequence[int] | None,
    trials: int,
    seed: int,
) -> Results:
    """Each model's scores for one held-out glyph of each age, in so many sequences."""
    count = memories or max(MEMORIES, 1 + max(asked or [0]))
    ages = ages_among(count, asked)
    results = Results("forgetting", pd.DataFrame())
    with console.progress("forgetting", len(models) * len(ages)) as advance:
        for label, (model, *_) in models.items():
            if not isinstance(model.task, ContextTask):
                raise InputError(f"{label} holds its glyphs in its weights, so they have no age")
            task = model.task = model.task.changed(memories=(count,))
            text = text or task.showcase()
            scores, drawn = [], []
            for age in ages:
                task.scenario = OfAge(age)
                scores.append(curves(model, task.split, trials, trials))
                each = [model.draw(char, memories=count, seed=seed) for char in characters_in(text)]
                drawn.append(torch.cat(each))
                advance()
            table = pd.concat(scores, ignore_index=True)
            table["isr"] = isr_of_best_head(table, table)
            setting = {"store": task.store, "label": label, "memories": count, "age": ages}
            setting |= {"dim": task.recipe.key_dim, "similarity": task.recipe.similarity}
            table = pd.DataFrame(setting).join(table).assign(isr_predicted=math.nan)
            results.table = pd.concat([results.table, table], ignore_index=True)
            results.add_animation(label, ages, torch.stack(drawn))
            results.summary["task"] = task.recipe.task
            add_text(results, task.including(text).glyphs, text, ages)
    return results
