"""Examining a trained model: its curves, its pictures and the facts that rank it."""

import math
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from toyformer.experiments import grids, metrics
from toyformer.experiments.tasks import Exam
from toyformer.experiments.trained import TrainedModel, on_device_of
from toyformer.glyphs.characters import characters_in, describe, word_lengths
from toyformer.model import ContextMemory, ContextModel
from toyformer.model.learned import LearnedStore
from toyformer.model.transformer import Block
from toyformer.results import Results, to_ink
from toyformer.stores import Store

FEW_GLYPHS = 64
RECALLS = 1024
SEQUENCES = 4
"""The least at each number of memories. A single sequence would be a single draw of keys."""


@torch.no_grad()
def examine(model: TrainedModel, text: str | None, seed: int = 0) -> Results:
    """The model's results on its task's held-out glyphs, with pictures of `text`."""
    task, recipe = model.task, model.task.recipe
    validation = curves(model, "validation")
    table = validation if recipe.tuning or recipe.task == "weights" else curves(model, "test")
    # Only some heads need do the recalling. Choose among them on the validation glyphs.
    head = int(torch.stack(validation["isr"].tolist()).log().mean(0).argmin())
    table = table.assign(isr=[float(ratios[head]) for ratios in table["isr"]])
    store = _store_for_predictions(model)
    table["isr_predicted"] = [
        store.predicted_isr(count, recipe.key_dim, similarity=recipe.similarity)
        for count in task.memories
    ]
    setting: dict[str, Any] = {
        "store": recipe.store,
        "dim": recipe.key_dim,
        "similarity": recipe.similarity,
    }
    table = table.assign(**setting, seed=recipe.seed, lr=recipe.lr)
    first = ["store", "memories", "dim", "similarity", "seed", "lr", "isr", "isr_predicted"]
    results = Results("models", table[first + [name for name in table if name not in first]])

    results.summary = {
        "val/score": score(validation),
        **({} if recipe.tuning else {"test/score": score(table)}),
        "capacity": metrics.isr_reaches_one(task.memories, table["isr"].tolist()),
        "capacity_predicted": store.capacity(recipe.key_dim, similarity=recipe.similarity),
        "half_identified": metrics.identified_falls_to_half(
            task.memories, table["identified"].tolist()
        ),
        **size_of(model),
    }
    if "bits_per_parameter" in table:
        results.summary["bits_per_parameter"] = float(table["bits_per_parameter"].iloc[0])
    held_out = len(task.glyphs.splits[task.split])
    if recipe.task != "weights" and not recipe.memories and held_out < FEW_GLYPHS:
        results.notes.append(
            f"The {task.split} glyphs number only {held_out}, and so do the memories: "
            "a larger set tells stores apart better."
        )
    add_pictures(results, model, text, seed, animate=True)
    return results


def score(table: pd.DataFrame) -> float:
    """The one number that ranks models: the mean of `identified` and `exact` over all M."""
    return float((table["identified"].mean() + table["exact"].mean()) / 2)


def curves(model: TrainedModel, split: str) -> pd.DataFrame:
    """A row for each number of memories. Here `isr` holds a number for every head."""
    rows = []
    for count in model.task.memories:
        exam = model.task.exam(split, count, RECALLS, SEQUENCES)
        drawn = model(*exam.inputs).float().cpu()
        row: dict[str, Any] = {"memories": count, "isr": _isr_by_head(model, exam)}
        row |= metrics.glyph_scores(drawn, exam.answers, model.task.glyphs)
        if model.task.recipe.random_bitmaps and model.task.recipe.task == "weights":
            # What the model knows is a bit a pixel, less the bits needed to correct it.
            lacking = binary_cross_entropy(
                drawn, model.task.glyphs.pixels[exam.answers]
            ) / math.log(2)
            row["bits_per_parameter"] = drawn.numel() * (1 - float(lacking)) / _parameters(model)
        rows.append(row)
    return pd.DataFrame(rows)


def _isr_by_head(model: TrainedModel, exam: Exam) -> Tensor:
    """√(mean summed squares off target / mean square on target), for each head of each block."""
    transformer = model.transformer
    if model.task.recipe.task != "context" or model.task.recipe.store == "none":
        return torch.tensor([math.nan])
    assert isinstance(transformer, ContextModel)
    queries, keys, pixels = on_device_of(transformer.mean_glyph, exam.inputs)
    x, count, ratios = transformer.tokens(queries, keys, pixels), keys.shape[1], []
    targets = exam.asked[:, None].to(keys.device)
    for block in transformer.blocks:
        assert isinstance(block, Block)
        assert isinstance(block.context, ContextMemory)
        normed = block.context_norm(x)
        squares = block.context.weights(normed[:, count:], normed[:, :count]).square()
        on_target = torch.zeros_like(squares).scatter_(
            -1, targets.expand(*squares.shape[:-1], 1), 1
        )
        signal, noise = ((squares * mask).sum((0, 2, 3)) for mask in (on_target, 1 - on_target))
        ratios.append(
            (noise / signal).sqrt().nan_to_num(metrics.MAX_ISR).clamp(max=metrics.MAX_ISR)
        )
        x = block(x, count) if block is not transformer.blocks[-1] else x
    return torch.cat(ratios).float().cpu()


def _store_for_predictions(model: TrainedModel) -> Store:
    """The store with the options that it learned or, where those have no formula, without."""
    layers = [m for m in model.modules() if isinstance(m, ContextMemory)]
    if model.task.recipe.task != "context" or not layers:
        return Store()
    named = layers[0].store.base
    learned = named.with_options(**layers[0].store.values())
    return named if math.isnan(learned.predicted_isr(2, 2)) else learned


def _parameters(model: TrainedModel) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def size_of(model: TrainedModel) -> dict[str, Any]:
    """Parameters, learned options, and the numbers kept for one sequence at the largest M."""
    recipe = model.task.recipe
    tokens = max(model.task.memories) * (2 if recipe.task == "causal" else 1)
    state = 0.0
    for block in model.transformer.blocks:
        if isinstance(block.context, ContextMemory):
            value_dim = recipe.model.width // recipe.model.heads
            one_head = block.context.store.base.state_size(tokens, recipe.key_dim, value_dim)
            state += recipe.model.heads * one_head
        elif block.context is not None:  # a user's module, which may or may not say
            state += getattr(block.context, "state_size", lambda tokens: math.nan)(tokens)
    learned = {
        f"{name.removeprefix('transformer.').removesuffix('.store')}.{option}": value
        for name, module in model.named_modules()
        if isinstance(module, LearnedStore)
        for option, value in module.values().items()
    }
    return {"parameters": _parameters(model), "state_size": state, "learned": learned}


def add_pictures(
    results: Results, model: TrainedModel, text: str | None, seed: int, animate: bool
) -> None:
    """What the model draws for `text` at each number of memories."""
    task, in_weights = model.task, model.task.recipe.task == "weights"
    typed = task.showcase() if text is None else text
    text = "".join(characters_in(typed))
    whole = TrainedModel(model.transformer, model.task_with(text))
    shown = whole.task.glyphs.rows(text)
    columns = task.memories
    if not in_weights:
        columns = grids.with_room_for(len(shown.unique()), columns, asked=False)
    frames = grids.with_steps_between(columns) if animate else columns
    drawer = model if in_weights else whole
    film = [drawer.draw(text, memories=count, seed=seed) for count in frames]
    results.add_film(task.recipe.store, frames, torch.stack(film))
    results.pictures["stored"] = to_ink(whole.task.glyphs.pixels[shown])
    results.summary |= {"text": text, "words": word_lengths(typed), "columns": columns}

    unstored = model.unstored(text)
    if in_weights and unstored:
        results.notes.append(
            f"Never stored in the model of {frames[0]:,} glyphs: {describe(unstored)}."
        )
    if not in_weights and (seen := [c for c in dict.fromkeys(text) if c not in unstored]):
        results.notes.append(f"Pictured, but among the training glyphs: {describe(seen)}.")
