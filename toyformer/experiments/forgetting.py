"""Recall against a memory's age: the number of memories that were written after it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import characters_in, word_lengths
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.evaluate import add_text
from toyformer.evaluation.isr import pooled_isr, split_recall
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results, to_ink
from toyformer.stores import Store
from toyformer.support import console
from toyformer.support.limits import require_memory

MEMORIES = 256
MOST_IN_A_CELL = 4
"""Characters, in the grid of ages."""
STORES = (
    "outer",
    "mamba2",
    "delta",
    "gated-deltanet",
    "mesanet",
    "softmax",
    "forgetting-attention",
    "window",
)
"""Those that forget, beside the two that never do. A demo that is given a scenario shows these."""


def ages_among(count: int, asked: Sequence[int] = ()) -> list[int]:
    """Those that were asked for, or else the newest of so many memories, doublings, the oldest."""
    if asked and max(asked) >= count:
        raise InputError(f"among {count:,} memories the oldest has age {count - 1:,}: lower --ages")
    return sorted(asked or {0, *memory_counts.doubling(1, count - 1), count - 1})


def memories_written(setup: Setup) -> int:
    """The number that was asked for, or else enough for the oldest age."""
    supply, kind = setup.supply()
    usual = min(max(MEMORIES, 1 + max(setup.ages, default=0)), supply)
    count, *others = setup.memories or [usual]
    if others:
        raise InputError("give one number of --memories: this demo varies --ages")
    memory_counts.require_enough(count, supply, kind)
    return count


def in_a_cell(text: str) -> str:
    """As much of a text as a cell of the grid of ages holds."""
    return "".join(characters_in(text)[:MOST_IN_A_CELL])


def measure_forgetting(setup: Setup) -> Results:
    """Pictures of the text at each age, and scores over one recall at each age in each trial.

    The ISR is a ratio of root mean squares over the trials, which is what the formulas predict.
    """
    glyphs, text = setup.glyphs_and_text()
    text, stores, count = in_a_cell(text), setup.each_store(), memories_written(setup)
    ages = ages_among(count, setup.ages)
    pixels, shape = glyphs.size**2, (len(stores), len(ages))
    require_memory(
        count * (4 * pixels + 8 * setup.dim + 4 * len(ages))
        + 2 * pixels * setup.trials * math.prod(shape),
        f"recalling {len(ages):,} ages among {count:,} glyphs",
        "use fewer --memories, --ages or --trials",
    )
    questions = count - 1 - torch.tensor(ages)
    squares = torch.zeros(2, *shape, dtype=torch.float64)
    drawn = torch.empty(*shape, setup.trials, *glyphs.mean.shape)
    wanted = torch.empty(len(ages), setup.trials, dtype=torch.long)
    for number in console.progress("forgetting", range(setup.trials)):
        scene = GlyphTrial(setup, number, count)
        wanted[:, number] = scene.rows[questions]
        for index, store in enumerate(stores.values()):
            recall = scene.recall(store, count, questions)
            squares[:, index] += recall.squares()
            drawn[index, :, number] = scene.as_pictures(recall)

    ratios = pooled_isr(squares)
    rows = [
        {"store": name, "memories": count, "age": age}
        | setup.row(name, count, float(ratios[index, column]), age)
        | glyph_scores(drawn[index, column], wanted[column], glyphs)
        for index, name in enumerate(stores)
        for column, age in enumerate(ages)
    ]
    results = setup.results("forgetting", rows)
    add_text(results, glyphs, text, ages)
    for name, store in stores.items():
        each = [
            _at_each_age(store, GlyphTrial(setup, number, count), glyph, questions)
            for number, glyph in enumerate(glyphs.pictures_of(text))
        ]
        results.add_animation(name, dict(zip(ages, to_ink(torch.stack(each, 1)), strict=True)))
    return results


def _at_each_age(
    store: Store, scene: GlyphTrial, glyph: Pictures, questions: torch.Tensor
) -> Pictures:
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


def add_writing(results: Results, setup: Setup) -> None:
    """Write the text to empty stores a character at a time, and then other glyphs.

    After each write, every character so far is recalled. One that comes twice is two memories.
    """
    glyphs, text = setup.glyphs_and_text()
    written = glyphs.rows(text)
    length = len(written)
    scene = GlyphTrial(setup, 0, results.most_memories, written)
    frames = sorted(
        {*range(1, length), *memory_counts.with_steps_between([length, len(scene.rows)], 4)}
    )
    results.pictures["writing/text"] = to_ink(glyphs.pixels[written])
    results.pictures["writing/memories"] = np.array(frames)
    results.pictures["writing/words"] = np.array(word_lengths(text))
    for name, store in setup.each_store().items():
        drawn = torch.zeros(len(frames), length, *glyphs.mean.shape)
        for frame, so_far in zip(drawn, frames, strict=True):
            asked = torch.arange(min(so_far, length))
            frame[asked] = scene.as_shown(scene.recall(store, so_far, asked))
        results.pictures[f"written/{name}"] = to_ink(drawn)
