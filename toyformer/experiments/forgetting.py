"""Recall against a memory's age: the number of memories that were written after it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from toyformer.errors import InputError
from toyformer.evaluation.isr import pooled_isr, rescaled, squares
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.predicted import predictions, record_choices
from toyformer.experiments.random_memories import Advance
from toyformer.experiments.scene import Scene, Staging
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import characters_in, word_lengths
from toyformer.limits import require_memory
from toyformer.memories import grids
from toyformer.results import Results, to_ink
from toyformer.stores import Store, make_store

MEMORIES = 256
STORES: tuple[str, ...] = ("outer", "mamba2", "delta", "gated-deltanet", "mesanet")
STORES += ("softmax", "forgetting-attention", "window")
"""Those that forget, beside the two that never do. A demo that is given a scenario shows these."""


def default_ages(count: int) -> list[int]:
    """The newest of so many memories, doublings, and the oldest."""
    return sorted({0, *grids.doubling(1, count - 1), count - 1})


def measure_forgetting(
    names: Sequence[str],
    glyphs: GlyphSet,
    text: str,
    memories: int | None,
    ages: Sequence[int] | None,
    staging: Staging,
    trials: int,
    advance: Advance = lambda share: None,
) -> Results:
    """Pictures of `text` at each age, and scores over one recall at each age in each trial.

    The ISR is a ratio of root mean squares over the trials, which is what the formulas predict.
    """
    available, kind = staging.available(glyphs)
    count = memories or min(max(MEMORIES, 1 + max(ages or [0])), available)
    grids.fitted([count], count, count, available, kind)
    ages = sorted(ages or default_ages(count))
    if max(ages) >= count:
        raise InputError(f"among {count:,} memories the oldest has age {count - 1:,}: lower --ages")
    pixels = glyphs.size**2
    require_memory(
        count * (4 * pixels + 8 * staging.dim + 4 * len(ages))
        + 2 * pixels * len(ages) * trials * len(names),
        f"recalling {len(ages):,} ages among {count:,} glyphs",
        "use fewer --memories, --ages or --trials",
    )
    stores, targets = [make_store(name) for name in names], count - 1 - torch.tensor(ages)
    sums = torch.zeros(len(stores), 2, len(ages), dtype=torch.float64)
    drawn = torch.empty(len(stores), len(ages), trials, glyphs.size, glyphs.size)
    rows = torch.empty(len(ages), trials, dtype=torch.long)
    for trial in range(trials):
        scene = Scene(glyphs, targets[:0], count, staging, trial)
        rows[:, trial] = scene.rows[targets]
        for index, store in enumerate(stores):
            parts = scene.split(store, count, targets)
            sums[index] += squares(*parts)
            drawn[index, :, trial] = scene.as_pictures(rescaled(*parts))
        advance(1 / trials)

    results = Results("forgetting", pd.DataFrame(), summary={"text": "".join(characters_in(text))})
    results.summary |= {"words": word_lengths(text), "columns": ages}
    results.pictures["stored"] = to_ink(glyphs.pixels[glyphs.rows(text)])
    table = []
    for index, (name, store) in enumerate(zip(names, stores, strict=True)):
        results.add_animation(name, ages, _at_each_age(store, glyphs, text, count, ages, staging))
        for column, age in enumerate(ages):
            table.append(
                {"store": name, "memories": count, "age": age, "dim": staging.dim}
                | {"similarity": staging.similarity, "seed": staging.seed}
                | {"isr": float(pooled_isr(*sums[index, :, column]))}
                | predictions(
                    store, count, staging.dim, staging.keys, age=age, similarity=staging.similarity
                )
                | glyph_scores(drawn[index, column], rows[column], glyphs)
            )
    results.table = pd.DataFrame(table)
    record_choices(results, staging.scenario, staging.keys)
    return results


def _at_each_age(
    store: Store, glyphs: GlyphSet, text: str, count: int, ages: list[int], staging: Staging
) -> torch.Tensor:
    """(ages, characters, H, W). Each character has a trial of its own.

    No weight depends on a value, so one recall of each age shows what any glyph there would give.
    """
    drawn = []
    for trial, row in enumerate(glyphs.rows(text)):
        scene = Scene(glyphs, row[None][:0], count, staging, trial)
        weight, interference, _ = scene.split(store, count, count - 1 - torch.tensor(ages))
        wanted = (glyphs.pixels[row] - scene.offset).view(1, -1).to(weight.device)
        drawn.append(scene.as_pictures(rescaled(weight, interference, wanted)))
    return torch.stack(drawn, 1)


def add_writing(results: Results, glyphs: GlyphSet, text: str, staging: Staging) -> None:
    """Write `text` to empty stores a character at a time, and then other glyphs.

    After each write, every character so far is recalled. One that comes twice is two memories.
    """
    written, count = glyphs.rows(text), int(results.table["memories"].max())
    length = len(written)
    grids.with_room_for(length, [count], asked=True)
    scene = Scene(glyphs, written, count, staging)
    frames = sorted({*range(1, length), *grids.with_steps_between([length, len(scene.rows)], 4)})
    results.pictures["writing/text"] = to_ink(glyphs.pixels[written])
    results.pictures["writing/memories"] = np.array(frames)
    results.pictures["writing/words"] = np.array(word_lengths(text))
    for name in results.table["store"].unique():
        drawn = torch.zeros(len(frames), length, glyphs.size, glyphs.size)
        for frame, so_far in zip(drawn, frames, strict=True):
            asked = torch.arange(min(so_far, length))
            frame[asked] = scene.recall(make_store(name), so_far, asked)[0]
        results.pictures[f"written/{name}"] = to_ink(drawn)
