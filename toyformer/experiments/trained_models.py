"""The demos' experiments with trained models in the place of stores: what `--run` measures.

The models arrive with the demo's evaluation settings already in the place of their training's.
"""

from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.data import memory_counts
from toyformer.data.scenarios import FixedAge
from toyformer.errors import InputError
from toyformer.evaluation.evaluate import (
    evaluate_curves,
    evaluate_model,
    record_text,
)
from toyformer.evaluation.inspection import NO_WEIGHTS_REASON
from toyformer.evaluation.ranking import merge_animations
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments.forgetting import (
    MEMORIES,
    choose_ages,
    choose_memory_count,
    truncate_to_cell,
)
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results, stack_to_ink, to_ink
from toyformer.support import console
from toyformer.tasks.context import ContextTask


def measure_trained_recall(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """Evaluate the models again on their held-out glyphs."""
    # This comes first, so that a model that rejects the settings does so before any work is done.
    for variant_models in models.values():
        for model in variant_models:
            _set_memories(model, setup.memories)
    evaluated = {
        label: [evaluate_model(model, setup.seed) for model in variant_models]
        for label, variant_models in console.progress_bar("recall", models.items())
    }
    tables = [run.table.assign(label=label) for label, runs in evaluated.items() for run in runs]
    results = Results("recall", pd.concat(tables, ignore_index=True))
    merge_animations(results, evaluated)
    return results


def _set_memories(model: TrainedModel, requested: Sequence[int]) -> None:
    task = model.task
    if task.fixed_memories and not requested:
        return
    held_out = len(task.glyphs.splits[task.split])
    grid = memory_counts.choose_memory_counts(requested, 4, 2048, held_out, f"{task.split} glyphs")
    model.memory_counts(task.showcase(), grid, asked=bool(requested))
    model.task = task.with_settings(memories=tuple(grid))


def measure_trained_weights(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """Return a row for each of the heaviest memories in each model, layer and head.

    Row n's glyph is `pictures["heaviest"][n]`, and its recall is `pictures["drawn"][recall]`. A
    context layer's signal and interference are in `pictures["sum/{recall}/{layer}/{head}"]`.
    """
    results, char = Results("weights"), setup.char
    tables: list[pd.DataFrame] = []
    heaviest = []
    drawn = []
    for label, variant_models in models.items():
        first = variant_models[0]
        task = first.task
        if not first.can_inspect():
            results.add_notes(f"{label} is left out, because {NO_WEIGHTS_REASON}.")
            continue
        if char is None:
            char = task.showcase()[0]
        results.summary["text"] = char
        default_counts = [min(MEMORIES, len(task.glyphs))]
        # Models that hold their glyphs in their weights each have one number of memories.
        by_count = {model.memory_counts(char, default_counts)[0]: model for model in variant_models}
        for count in setup.memories or by_count:
            model = by_count.get(count, first)
            inspection = model.inspect_recall(char, count, setup.seed)
            rows, pictures = inspection.top_weights()
            heaviest.append(pictures)
            if not task.fixed_memories:  # No hidden unit belongs to the target alone.
                mean_glyph = model.task.with_extra_glyphs(char).glyphs.mean
                for (layer, head), parts in inspection.sums_by_head(mean_glyph).items():
                    results.pictures[f"sum/{len(tables)}/{layer}/{head}"] = parts
            drawn.append(torch.stack([inspection.wanted, inspection.drawn]))
            conditions = {
                "store": task.store,
                "label": label,
                "memories": count,
                "seed": setup.seed,
                "recall": len(tables),
                "taken_for": inspection.taken_for,
            }
            tables.append(pd.DataFrame(conditions, rows.index).join(rows))
            results.add_notes(*model.task.notes(char))
    if not tables:
        raise InputError(f"{', '.join(models)} has no weights to look at: {NO_WEIGHTS_REASON}")
    results.table = pd.concat(tables, ignore_index=True)
    results.pictures["drawn"] = stack_to_ink(drawn)
    results.pictures["heaviest"] = to_ink(torch.cat(heaviest))
    return results


def measure_trained_forgetting(models: dict[str, list[TrainedModel]], setup: Setup) -> Results:
    """Score each model on one held-out glyph of each age, with a sequence for each trial."""
    count, text = choose_memory_count(setup), ""
    ages = choose_ages(count, setup.ages)
    results = Results("forgetting")
    for label, (model, *_) in models.items():
        if not isinstance(model.task, ContextTask):
            raise InputError(f"{label} holds its glyphs in its weights, so they have no age")
        task = model.task = model.task.with_settings(memories=(count,))
        text = text or truncate_to_cell(task.showcase())
        record_text(results, task.with_extra_glyphs(text).glyphs, text, ages)
        scores, drawn = [], {}
        for age in console.progress_bar(label, ages):
            task.scenario = FixedAge(age)
            scores.append(evaluate_curves(model, task.split, setup.trials, setup.trials))
            by_char = [model.draw(char, memories=count, seed=setup.seed) for char in text]
            drawn[age] = to_ink(torch.cat(by_char))
        table = pd.concat(scores, ignore_index=True)
        conditions = {"store": task.store, "label": label, "memories": count, "age": ages}
        conditions |= {"dim": task.layer_key_dim(), "similarity": task.recipe.similarity}
        table = pd.DataFrame(conditions).join(table)
        results.table = pd.concat([results.table, table], ignore_index=True)
        results.add_animation(label, drawn)
    return results
