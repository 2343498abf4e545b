"""The demos' experiments with trained models in the place of stores: what `--run` measures.

`demo.publish_trained` hands them over with the test's settings in the place of their training's.
"""

import math
from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.data import memory_counts
from toyformer.data.scenarios import OfAge
from toyformer.errors import InputError
from toyformer.evaluation.evaluate import add_text, curves, evaluate_model, isr_of_best_head
from toyformer.evaluation.inspection import WHY_NONE
from toyformer.evaluation.ranking import merge_animations
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments.forgetting import MEMORIES, ages_among, in_a_cell, memories_written
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results, stacked_ink, to_ink
from toyformer.support import console
from toyformer.tasks.context import ContextTask


def measure_trained_recall(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """Examine the models afresh, on their held-out glyphs."""
    for same in models.values():  # first, so that a model which refuses does so before any work
        for model in same:
            _set_memories(model, setup.memories)
    examined = {
        label: [evaluate_model(model, setup.seed) for model in same]
        for label, same in console.progress("recall", models.items())
    }
    tables = [run.table.assign(label=label) for label, runs in examined.items() for run in runs]
    results = Results("recall", pd.concat(tables, ignore_index=True))
    merge_animations(results, examined)
    return results


def _set_memories(model: TrainedModel, asked: Sequence[int]) -> None:
    task = model.task
    if task.fixed_memories and not asked:
        return
    held_out = len(task.glyphs.splits[task.split])
    grid = memory_counts.fitted(asked, 4, 2048, held_out, f"{task.split} glyphs")
    model.memory_counts(task.showcase(), grid, asked=bool(asked))
    model.task = task.changed(memories=tuple(grid))


def measure_trained_weights(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """A row for each of the heaviest memories, in each model, layer and head.

    Row n's glyph is `pictures["heaviest"][n]`, and its recall's `pictures["drawn"][recall]`.
    """
    results, char = Results("weights"), setup.char
    tables: list[pd.DataFrame] = []
    heaviest = []
    drawn = []
    for label, same in models.items():
        first = same[0]
        task = first.task
        if not first.can_inspect():
            results.note(f"Left out, since {WHY_NONE}: {label}.")
            continue
        if char is None:
            char = task.showcase()[0]
        results.summary["text"] = char
        usual = [min(MEMORIES, len(task.glyphs))]
        # Models that hold their glyphs in their weights come one to a number of memories.
        by_count = {model.memory_counts(char, usual)[0]: model for model in same}
        for count in setup.memories or by_count:
            model = by_count.get(count, first)
            seen = model.look_inside(char, count, setup.seed)
            rows = seen.heaviest()
            heaviest.append(seen.pictures[rows.pop("picture").tolist()])
            drawn.append(torch.stack([seen.wanted, seen.drawn]))
            setting = {
                "store": task.store,
                "label": label,
                "memories": count,
                "seed": setup.seed,
                "recall": len(tables),
                "taken_for": seen.taken_for,
            }
            tables.append(pd.DataFrame(setting, rows.index).join(rows))
            results.note(*model.task.notes(char))
    if not tables:
        raise InputError(f"{', '.join(models)} has no weights to look at: {WHY_NONE}")
    results.table = pd.concat(tables, ignore_index=True)
    results.pictures["drawn"] = stacked_ink(drawn)
    results.pictures["heaviest"] = to_ink(torch.cat(heaviest))
    return results


def measure_trained_forgetting(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """Each model's scores for one held-out glyph of each age, in a sequence for each trial."""
    count, text = memories_written(setup), ""
    ages = ages_among(count, setup.ages)
    results = Results("forgetting")
    for label, (model, *_) in models.items():
        if not isinstance(model.task, ContextTask):
            raise InputError(f"{label} holds its glyphs in its weights, so they have no age")
        task = model.task = model.task.changed(memories=(count,))
        text = text or in_a_cell(task.showcase())
        add_text(results, task.including(text).glyphs, text, ages)
        scores, drawn = [], {}
        for age in console.progress(label, ages):
            task.scenario = OfAge(age)
            scores.append(curves(model, task.split, setup.trials, setup.trials))
            each = [model.draw(char, memories=count, seed=setup.seed) for char in text]
            drawn[age] = to_ink(torch.cat(each))
        table = pd.concat(scores, ignore_index=True)
        table["isr"] = isr_of_best_head(table, table)
        setting = {"store": task.store, "label": label, "memories": count, "age": ages}
        setting |= {"dim": task.recipe.key_dim, "similarity": task.recipe.similarity}
        table = pd.DataFrame(setting).join(table).assign(isr_predicted=math.nan)
        results.table = pd.concat([results.table, table], ignore_index=True)
        results.add_animation(label, drawn)
    return results
