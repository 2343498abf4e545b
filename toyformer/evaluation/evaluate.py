"""The evaluation of a trained model: its curves, its pictures and the summary that ranks it."""

import math
from typing import NamedTuple

import pandas as pd
import torch

from toyformer.data import memory_counts
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import characters_in, word_lengths
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.evaluation import metrics
from toyformer.evaluation.capacity import capacity_of_table
from toyformer.evaluation.isr import MIN_ISR_RECALLS, measure_isr, output_angles
from toyformer.evaluation.learned_values import learned_values
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.runs.results import EXAMPLE_QUANTILES, Results, to_ink
from toyformer.runs.summary import ISR_VERSION, ModelSummary
from toyformer.tasks import EvalBatch
from toyformer.tasks.streaming import STREAM_CHUNK

EVAL_RECALLS = 1024
MIN_SEQUENCES = 4
"""Each number of memories gets at least this many sequences, since one is a single draw of keys."""
VALIDATION_RECALLS = 128
"""Validation makes this many recalls at each M when it is not choosing a learning rate."""


class _Point(NamedTuple):
    """A model's evaluation at one number of memories."""

    scores: dict[str, float]
    examples: Pictures
    """The wanted and the drawn glyph at each of `EXAMPLE_QUANTILES`, as (quantiles, 2, H, W)."""


@torch.no_grad()
def evaluate_model(model: TrainedModel, seed: int = 0) -> Results[ModelSummary]:
    """Evaluate the model on its task's held-out glyphs, and picture its showcase text."""
    task = model.task
    recipe = task.recipe
    points = [_evaluate_point(model, task.split, count) for count in task.memories]
    curves = pd.DataFrame(point.scores for point in points)
    validation = curves if recipe.tuning else _validation_scores(model)
    conditions = {
        "store": task.store,
        "memories": task.memories,
        "dim": task.layer_key_dim(),
        "similarity": recipe.similarity,
        "seed": recipe.seed,
        "lr": recipe.lr,
    }
    table = pd.DataFrame(conditions).join(curves)
    results = Results[ModelSummary]("models", table)
    capacity = capacity_of_table(table)
    results.summary = size_summary(model) | {
        "isr_version": ISR_VERSION,
        "scenario": recipe.scenario,
        "val/score": metrics.score(validation),
        "capacity": capacity.value,
        "capacity_error": capacity.error,
        "capacity_at_least": capacity.at_least(max(task.memories)),
        "capacity_predicted": task.bare_capacity(model.transformer),
        "half_identified": metrics.identified_falls_to_half(
            task.memories, table["identified"].tolist()
        ),
    }
    if not recipe.tuning:
        results.summary["test/score"] = metrics.score(table)
        results.summary["test/score_error"] = metrics.score_error(table)
        results.summary["test/identified"] = table["identified"].mean()
        results.summary["test/exact"] = table["exact"].mean()
    if "bits_per_parameter" in table:
        results.summary["bits_per_parameter"] = table["bits_per_parameter"][0]
    _add_pictures(results, model, seed)
    if recipe.char is None:
        results.pictures["examples"] = to_ink(torch.stack([point.examples for point in points]))
    return results


@torch.no_grad()
def evaluate_curves(
    model: TrainedModel, split: str, recalls: int = EVAL_RECALLS, sequences: int = MIN_SEQUENCES
) -> pd.DataFrame:
    """Return a row for each number of memories, with the ISR and the metrics of the drawings."""
    return pd.DataFrame(
        _evaluate_point(model, split, count, recalls, sequences).scores
        for count in model.task.memories
    )


def _evaluate_point(
    model: TrainedModel,
    split: str,
    count: int,
    recalls: int = EVAL_RECALLS,
    sequences: int = MIN_SEQUENCES,
) -> _Point:
    task, glyphs = model.task, model.task.glyphs
    batch = task.eval_batch(split, count, recalls, sequences)
    drawn = _draw(model, batch)
    scores = metrics.glyph_scores(drawn, batch.target_rows, glyphs)
    scores |= task.extra_metrics(model.transformer, drawn, batch)
    scores["recalls"] = batch.target_rows.numel()
    examples = _choose_examples(glyphs.pixels[batch.target_rows], drawn)
    if oldest := task.oldest_batch(model.transformer, split, count, MIN_ISR_RECALLS):
        batch, drawn = oldest, _draw(model, oldest)
    wanted = glyphs.pixels[batch.target_rows]
    angles = output_angles((drawn - glyphs.mean).flatten(-2), (wanted - glyphs.mean).flatten(-2))
    return _Point(measure_isr([angles]).columns() | scores, examples)


def _choose_examples(wanted: Pictures, drawn: Pictures) -> Pictures:
    """Rank the recalls by their squared error, and return those at `EXAMPLE_QUANTILES`."""
    wanted, drawn = wanted.flatten(0, -3), drawn.flatten(0, -3)
    order = (drawn - wanted).square().sum((1, 2)).argsort(stable=True)
    chosen = order[[round(level * (len(order) - 1)) for level in EXAMPLE_QUANTILES.values()]]
    return torch.stack([wanted[chosen], drawn[chosen]], 1)


def _validation_scores(model: TrainedModel) -> pd.DataFrame:
    task = model.task
    batches = [task.eval_batch("validation", count, VALIDATION_RECALLS) for count in task.memories]
    return pd.DataFrame(
        metrics.glyph_scores(_draw(model, batch), batch.target_rows, task.glyphs)
        for batch in batches
    )


def _draw(model: TrainedModel, batch: EvalBatch) -> Pictures:
    return model.task.logits(model.transformer, batch.inputs).sigmoid().float().cpu()


def size_summary(model: TrainedModel) -> ModelSummary:
    """Return the parameter count, the learned options and a sequence's state size at the top M."""
    tokens = model.task.tokens_for(max(model.task.memories))
    state = 0.0
    for block in model.transformer.blocks:
        if block.context is not None:  # A user's module need not report its state size.
            state += getattr(block.context, "state_size", lambda tokens: math.nan)(tokens)
    learned = learned_values(model)
    return {"parameters": model.transformer.size, "state_size": state, "learned": learned}


def _add_pictures(results: Results, model: TrainedModel, seed: int) -> None:
    """Add what the model draws at each number of memories and, for animation, between them."""
    task = model.task
    text = task.showcase()
    columns = model.memory_counts(text, task.memories)
    frames = [
        m for m in memory_counts.interpolate_counts(columns) if m in columns or m <= STREAM_CHUNK
    ]
    drawn = {count: to_ink(model.draw(text, memories=count, seed=seed)) for count in frames}
    results.add_animation(task.store, drawn)
    record_text(results, task.with_extra_glyphs(text).glyphs, text, columns)
    results.add_notes(*task.notes(text))


def record_text(results: Results, glyphs: GlyphSet, text: str, columns: list[int]) -> None:
    """Record the pictured text, and the columns of the grid that shows it."""
    results.pictures["stored"] = to_ink(glyphs.pictures_of(text))
    results.summary["text"] = "".join(characters_in(text))
    results.summary |= {"words": word_lengths(text), "columns": columns}
