"""`demo weights` for trained models: one recall, and the memories that weighed most in it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from toyformer.errors import InputError
from toyformer.evaluation.inspection import can_inspect, inspect
from toyformer.evaluation.trained import TrainedModel
from toyformer.results import Results, to_ink

MEMORIES = 256


def measure_trained_weights(
    models: dict[str, list[TrainedModel]],
    char: str | None,
    memories: Sequence[int] | None,
    similarity: float | None,
    seed: int,
) -> Results:
    """A row for each of the heaviest memories, in each model, layer and head.

    Row n's glyph is `pictures["heaviest"][n]`, and its recall's `pictures["drawn"][recall]`.
    """
    results = Results("weights", pd.DataFrame())
    tables: list[pd.DataFrame] = []
    heaviest, drawn = [], []
    for label, same in models.items():
        if not can_inspect(same[0]):
            results.notes.append(f"Left out, since it is no store and has no weights: {label}.")
            continue
        for model, count in _loads(same, memories):
            task = model.task.changed(similarity=similarity or model.task.recipe.similarity)
            char = char or task.showcase()[0]
            seen = inspect(TrainedModel(model.transformer, task), char, count, seed)
            rows = seen.heaviest()
            setting: dict[str, Any] = {
                "store": task.store,
                "label": label,
                "memories": count,
                "seed": seed,
            }
            setting |= {"recall": len(tables), "taken_for": seen.taken_for}
            tables.append(rows.assign(**setting)[[*setting, *rows]].drop(columns="picture"))
            heaviest.append(seen.pictures[rows["picture"].tolist()])
            drawn.append(torch.stack([seen.wanted, seen.drawn]))
            results.summary |= {"task": task.recipe.task, "text": char}
            results.notes.extend(note for note in task.notes(char) if note not in results.notes)
    if not tables:
        raise InputError(f"no weights to look at: {', '.join(models)} is no store")
    if len({pair.shape for pair in drawn}) > 1:
        raise InputError("these models draw glyphs of different sizes: look at one at a time")
    results.table = pd.concat(tables, ignore_index=True)
    results.pictures = {
        "heaviest": to_ink(torch.cat(heaviest)),
        "drawn": to_ink(torch.stack(drawn)),
    }
    return results


def _loads(
    same: list[TrainedModel], memories: Sequence[int] | None
) -> list[tuple[TrainedModel, int]]:
    """A model for each number of memories. One that holds them in its weights has just one."""
    first = same[0]
    if not first.task.fixed_memories:
        return [(first, count) for count in memories or [min(MEMORIES, len(first.task.glyphs))]]
    held = {model.task.memories[0]: model for model in same}
    return [(held.get(count, first), count) for count in memories or held]
