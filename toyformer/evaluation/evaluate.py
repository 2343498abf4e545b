"""The evaluation of a trained model: its curves, its pictures and the summary that ranks it."""

import math

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from toyformer.data import memory_counts
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import characters_in, word_lengths
from toyformer.evaluation import metrics
from toyformer.evaluation.isr import MAX_ISR, no_isr_note
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import ContextMemory
from toyformer.model.learned import LearnedStore
from toyformer.runs.results import Results, to_ink
from toyformer.runs.summary import ModelSummary
from toyformer.tasks.streaming import STREAM_CHUNK

EVAL_RECALLS = 1024
MIN_SEQUENCES = 4
"""Each number of memories gets at least this many sequences, since one is a single draw of keys."""
VALIDATION_RECALLS = 128
"""Validation makes this many recalls at each M when it is not choosing a learning rate."""


@torch.no_grad()
def evaluate_model(model: TrainedModel, seed: int = 0) -> Results[ModelSummary]:
    """Evaluate the model on its task's held-out glyphs, and picture its showcase text."""
    task = model.task
    recipe = task.recipe
    validation = evaluate_curves(
        model, "validation", *(() if recipe.tuning else (VALIDATION_RECALLS, 1))
    )
    table = validation if recipe.tuning else evaluate_curves(model, "test")
    predicted_isr, predicted_capacity = task.predictions(model.transformer)
    ratios = isr_of_best_head(table, validation)
    columns = {
        "store": task.store,
        "memories": task.memories,
        "dim": recipe.key_dim,
        "similarity": recipe.similarity,
        "seed": recipe.seed,
        "lr": recipe.lr,
        "isr": ratios,
        "isr_predicted": predicted_isr,
    }
    results = Results[ModelSummary]("models", pd.DataFrame(columns).join(table.drop(columns="isr")))
    measured_capacity = metrics.isr_reaches_one(task.memories, ratios)
    results.summary = size_summary(model) | {
        "val/score": metrics.score(validation),
        "capacity": measured_capacity,
        "capacity_at_least": min(measured_capacity, max(task.memories)),  # NaN if there is no ISR
        "capacity_predicted": predicted_capacity,
        "half_identified": metrics.identified_falls_to_half(
            task.memories, table["identified"].tolist()
        ),
    }
    if not recipe.tuning:
        results.summary["test/score"] = metrics.score(table)
        results.summary["test/identified"] = table["identified"].mean()
        results.summary["test/exact"] = table["exact"].mean()
    if "bits_per_parameter" in table:
        results.summary["bits_per_parameter"] = table["bits_per_parameter"][0]
    if not all(layer.store.has_weights() for layer in model.transformer.layers(ContextMemory)):
        results.add_notes(no_isr_note(task.store))
    _add_pictures(results, model, seed)
    return results


@torch.no_grad()
def evaluate_curves(
    model: TrainedModel, split: str, recalls: int = EVAL_RECALLS, sequences: int = MIN_SEQUENCES
) -> pd.DataFrame:
    """Return a row of metrics for each number of memories, where `isr` lists every head's ISR."""
    task = model.task
    rows = []
    for count in task.memories:
        batch = task.eval_batch(split, count, recalls, sequences)
        logits, isr = task.answer(model.transformer, batch)
        drawn = logits.sigmoid().float().cpu()
        isr = torch.tensor([math.nan]) if isr is None else isr.nan_to_num(MAX_ISR)
        rows.append(
            {"isr": isr.float().clamp(max=MAX_ISR).tolist()}
            | metrics.glyph_scores(drawn, batch.target_rows, task.glyphs)
            | task.extra_metrics(model.transformer, drawn, batch)
        )
    return pd.DataFrame(rows)


def isr_of_best_head(table: pd.DataFrame, choosing: pd.DataFrame) -> list[float]:
    """Return the ISR of the head that does best in `choosing`, as not every head need recall."""
    head = _isr_by_head(choosing).log().nanmean(0).argmin()
    return _isr_by_head(table)[:, head].tolist()


def _isr_by_head(table: pd.DataFrame) -> Float[Tensor, "points heads"]:
    """Stack the heads' ISRs. A row with no ISR has one NaN, which is broadcast to every head."""
    rows = [torch.tensor(isr, dtype=torch.float64) for isr in table["isr"]]
    return torch.stack(torch.broadcast_tensors(*rows))


def size_summary(model: TrainedModel) -> ModelSummary:
    """Return the parameter count, the learned options and a sequence's state size at the top M."""
    tokens = model.task.tokens_for(max(model.task.memories))
    state = 0.0
    for block in model.transformer.blocks:
        if block.context is not None:  # A user's module need not report its state size.
            state += getattr(block.context, "state_size", lambda tokens: math.nan)(tokens)
    learned = {
        f"{name.removesuffix('.store')}.{option}": value
        for name, module in model.transformer.named_modules()
        if isinstance(module, LearnedStore)
        for option, value in module.values().items()
    }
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
