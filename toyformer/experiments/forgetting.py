"""Recall against a memory's age: the number of memories that were written after it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from toyformer.errors import InputError
from toyformer.evaluation.examination import add_text
from toyformer.evaluation.isr import pooled_isr, split_recall
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.scene import Scene
from toyformer.experiments.setup import Advance, Setup
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import word_lengths
from toyformer.glyphs.glyph_set import Pictures
from toyformer.results import Results, to_ink
from toyformer.sources import grids
from toyformer.stores import Store, make_store
from toyformer.support.limits import require_memory

MEMORIES = 256
MOST_IN_A_CELL = 4
"""Characters, in the grid of ages."""
STORES: tuple[str, ...] = ("outer", "mamba2", "delta", "gated-deltanet", "mesanet")
STORES += ("softmax", "forgetting-attention", "window")
"""Those that forget, beside the two that never do. A demo that is given a scenario shows these."""


def ages_among(count: int, asked: Sequence[int] | None = None) -> list[int]:
    """Those that were asked for, or else the newest of so many memories, doublings, the oldest."""
    if asked and max(asked) >= count:
        raise InputError(f"among {count:,} memories the oldest has age {count - 1:,}: lower --ages")
    return sorted(asked or {0, *grids.doubling(1, count - 1), count - 1})


def measure_forgetting(
    names: Sequence[str],
    text: str,
    memories: int | None,
    ages: Sequence[int] | None,
    setup: Setup,
    advance: Advance = lambda share: None,
) -> Results:
    """Pictures of `text` at each age, and scores over one recall at each age in each trial.

    The ISR is a ratio of root mean squares over the trials, which is what the formulas predict.
    """
    glyphs = setup.glyphs
    assert glyphs is not None
    count = memories or min(max(MEMORIES, 1 + max(ages or [0])), setup.supply()[0])
    setup.grid([count], count, count)  # which refuses more than there are
    ages = ages_among(count, ages)
    pixels = glyphs.size**2
    require_memory(
        count * (4 * pixels + 8 * setup.dim + 4 * len(ages))
        + 2 * pixels * len(ages) * setup.trials * len(names),
        f"recalling {len(ages):,} ages among {count:,} glyphs",
        "use fewer --memories, --ages or --trials",
    )
    stores = [make_store(name) for name in names]
    questions = count - 1 - torch.tensor(ages)
    squares = torch.zeros(2, len(stores), len(ages), dtype=torch.float64)
    drawn = torch.empty(len(stores), len(ages), setup.trials, glyphs.size, glyphs.size)
    wanted = torch.empty(len(ages), setup.trials, dtype=torch.long)
    for number in range(setup.trials):
        scene = Scene(setup, number, count)
        wanted[:, number] = scene.rows[questions]
        for index, store in enumerate(stores):
            recall = scene.recall(store, count, questions)
            squares[:, index] += recall.squares()
            drawn[index, :, number] = scene.as_pictures(recall)
        advance(1 / setup.trials)

    ratios = pooled_isr(squares)
    rows = [
        {"store": name, "memories": count, "age": age}
        | setup.row(name, count, float(ratios[index, column]), age)
        | glyph_scores(drawn[index, column], wanted[column], glyphs)
        for index, name in enumerate(names)
        for column, age in enumerate(ages)
    ]
    results = setup.results("forgetting", rows)
    add_text(results, glyphs, text, ages)
    for name, store in zip(names, stores, strict=True):
        each = [
            _at_each_age(store, Scene(setup, number, count), glyph, questions)
            for number, glyph in enumerate(glyphs.pixels[glyphs.rows(text)])
        ]
        results.add_animation(name, ages, torch.stack(each, 1))
    return results


def _at_each_age(store: Store, scene: Scene, glyph: Pictures, questions: torch.Tensor) -> Pictures:
    """The glyph, written in the place of each of these memories in turn, as it is recalled."""
    keys, values, _ = scene.written(len(scene.rows))
    wanted = scene.as_values(glyph[None]).to(values)
    drawn = []
    for place in questions.split(1):
        place = place.to(keys.device)
        query = scene.queries(place, keys[place])
        recall = split_recall(store, query, keys, values.index_put((place,), wanted), place)
        drawn.append(scene.as_shown(recall))
    return torch.cat(drawn)


def add_writing(results: Results, glyphs: GlyphSet, text: str, setup: Setup) -> None:
    """Write `text` to empty stores a character at a time, and then other glyphs.

    After each write, every character so far is recalled. One that comes twice is two memories.
    """
    written = glyphs.rows(text)
    count = int(results.table["memories"].max())
    length = len(written)
    grids.with_room_for(length, [count], asked=True)
    scene = Scene(replace(setup, glyphs=glyphs), 0, count, written)
    frames = sorted({*range(1, length), *grids.with_steps_between([length, len(scene.rows)], 4)})
    results.pictures["writing/text"] = to_ink(glyphs.pixels[written])
    results.pictures["writing/memories"] = np.array(frames)
    results.pictures["writing/words"] = np.array(word_lengths(text))
    for name in results.table["store"].unique():
        drawn = torch.zeros(len(frames), length, glyphs.size, glyphs.size)
        for frame, so_far in zip(drawn, frames, strict=True):
            asked = torch.arange(min(so_far, length))
            frame[asked] = scene.as_shown(scene.recall(make_store(name), so_far, asked))
        results.pictures[f"written/{name}"] = to_ink(drawn)
