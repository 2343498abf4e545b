"""Examining a trained model: its curves, its pictures and the facts that rank it."""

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
from toyformer.tasks.streaming import PIECE

RECALLS = 1024
SEQUENCES = 4
"""The least at each number of memories. A single sequence would be a single draw of keys."""
BRIEF = 128
"""Recalls of validation glyphs at each number of memories, where they do not choose a rate."""


@torch.no_grad()
def evaluate_model(model: TrainedModel, seed: int = 0) -> Results[ModelSummary]:
    """The model's results on its task's held-out glyphs, with pictures of its showcase."""
    task = model.task
    recipe = task.recipe
    validation = curves(model, "validation", *(() if recipe.tuning else (BRIEF, 1)))
    table = validation if recipe.tuning else curves(model, "test")
    predicted, capacity = task.predictions(model.transformer)
    ratios = isr_of_best_head(table, validation)
    columns = {
        "store": task.store,
        "memories": task.memories,
        "dim": recipe.key_dim,
        "similarity": recipe.similarity,
        "seed": recipe.seed,
        "lr": recipe.lr,
        "isr": ratios,
        "isr_predicted": predicted,
    }
    results = Results[ModelSummary]("models", pd.DataFrame(columns).join(table.drop(columns="isr")))
    measured = metrics.isr_reaches_one(task.memories, ratios)
    results.summary = size_of(model) | {
        "val/score": metrics.score(validation),
        "capacity": measured,
        "capacity_at_least": min(measured, max(task.memories)),  # NaN if there is no ISR
        "capacity_predicted": capacity,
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
        results.note(no_isr_note(task.store))
    _add_pictures(results, model, seed)
    return results


@torch.no_grad()
def curves(
    model: TrainedModel, split: str, recalls: int = RECALLS, sequences: int = SEQUENCES
) -> pd.DataFrame:
    """A row for each number of memories. Here `isr` holds a number for every head."""
    task = model.task
    rows = []
    for count in task.memories:
        exam = task.eval_batch(split, count, recalls, sequences)
        logits, isr = task.answer(model.transformer, exam)
        drawn = logits.sigmoid().float().cpu()
        isr = torch.tensor([math.nan]) if isr is None else isr.nan_to_num(MAX_ISR)
        rows.append(
            {"isr": isr.float().clamp(max=MAX_ISR).tolist()}
            | metrics.glyph_scores(drawn, exam.answers, task.glyphs)
            | task.own_scores(model.transformer, drawn, exam)
        )
    return pd.DataFrame(rows)


def isr_of_best_head(table: pd.DataFrame, choosing: pd.DataFrame) -> list[float]:
    """Only some heads need do the recalling. The head is chosen on other `curves`."""
    head = _isr_by_head(choosing).log().nanmean(0).argmin()
    return _isr_by_head(table)[:, head].tolist()


def _isr_by_head(table: pd.DataFrame) -> Float[Tensor, "points heads"]:
    """A point that has no ISR has a lone NaN, which stands for every head."""
    rows = [torch.tensor(isr, dtype=torch.float64) for isr in table["isr"]]
    return torch.stack(torch.broadcast_tensors(*rows))


def size_of(model: TrainedModel) -> ModelSummary:
    """Parameters, learned options, and the numbers kept for one sequence at the largest M."""
    tokens = model.task.tokens_for(max(model.task.memories))
    state = 0.0
    for block in model.transformer.blocks:
        if block.context is not None:  # a user's module may or may not say
            state += getattr(block.context, "state_size", lambda tokens: math.nan)(tokens)
    learned = {
        f"{name.removesuffix('.store')}.{option}": value
        for name, module in model.transformer.named_modules()
        if isinstance(module, LearnedStore)
        for option, value in module.values().items()
    }
    return {"parameters": model.transformer.size, "state_size": state, "learned": learned}


def _add_pictures(results: Results, model: TrainedModel, seed: int) -> None:
    """What the model draws at each number of memories and, for an animation, between them."""
    task = model.task
    text = task.showcase()
    columns = model.memory_counts(text, task.memories)
    frames = [m for m in memory_counts.with_steps_between(columns) if m in columns or m <= PIECE]
    drawn = {count: to_ink(model.draw(text, memories=count, seed=seed)) for count in frames}
    results.add_animation(task.store, drawn)
    add_text(results, task.including(text).glyphs, text, columns)
    results.note(*task.notes(text))


def add_text(results: Results, glyphs: GlyphSet, text: str, columns: list[int]) -> None:
    """Record the text that is pictured, and the columns of the grid in which it is."""
    results.pictures["stored"] = to_ink(glyphs.pictures_of(text))
    results.summary["text"] = "".join(characters_in(text))
    results.summary |= {"words": word_lengths(text), "columns": columns}
