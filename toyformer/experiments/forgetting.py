"""Recall against a memory's age: the number of memories that were written after it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import characters_in, word_lengths
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.evaluate import record_text
from toyformer.evaluation.isr import Angles, measure_isr_by_query, split_recall
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results, to_ink
from toyformer.stores import Store
from toyformer.support import console
from toyformer.support.limits import require_memory

MEMORIES = 256
MAX_CHARS_PER_CELL = 4
"""A cell in the grid of ages shows at most this many characters."""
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
"""These are the stores that forget, and two that never do. A demo with a scenario shows them."""


def choose_ages(count: int, requested: Sequence[int] = ()) -> list[int]:
    """Return the requested ages, or else 0, the powers of two and the oldest age."""
    if requested and max(requested) >= count:
        raise InputError(f"among {count:,} memories the oldest has age {count - 1:,}: lower --ages")
    return sorted(requested or {0, *memory_counts.doubling_grid(1, count - 1), count - 1})


def choose_memory_count(setup: Setup) -> int:
    """Return the requested number of memories, or else enough for the oldest age."""
    supply, kind = setup.memory_limit()
    default = min(max(MEMORIES, 1 + max(setup.ages, default=0)), supply)
    count, *others = setup.memories or [default]
    if others:
        raise InputError("give --memories a single number, because this demo varies --ages")
    memory_counts.require_enough_items(count, supply, kind)
    return count


def truncate_to_cell(text: str) -> str:
    """Return as much of the text as a cell in the grid of ages holds."""
    return "".join(characters_in(text)[:MAX_CHARS_PER_CELL])


def measure_forgetting(setup: Setup) -> Results:
    """Picture the text at each age, and score one recall at each age in each trial."""
    glyphs, text = setup.glyphs_and_text()
    text, stores, count = truncate_to_cell(text), setup.make_stores(), choose_memory_count(setup)
    ages = choose_ages(count, setup.ages)
    pixels, shape = glyphs.size**2, (len(stores), len(ages))
    require_memory(
        count * (4 * pixels + 8 * setup.dim + 4 * len(ages))
        + 2 * pixels * setup.trials * math.prod(shape),
        f"recalling {len(ages):,} ages among {count:,} glyphs",
        "use fewer --memories, --ages or --trials",
    )
    questions = count - 1 - torch.tensor(ages)
    angles: list[list[Angles]] = [[] for _ in stores]
    drawn = torch.empty(*shape, setup.trials, *glyphs.mean.shape)
    target_rows = torch.empty(len(ages), setup.trials, dtype=torch.long)
    for number in console.progress_bar("forgetting", range(setup.trials)):
        trial = GlyphTrial(setup, number, count)
        target_rows[:, number] = trial.rows[questions]
        for index, store in enumerate(stores.values()):
            recall = trial.recall(store, count, questions)
            angles[index].append(recall.angles(trial.mean_value))
            drawn[index, :, number] = trial.as_pictures(recall)

    isr = list(map(measure_isr_by_query, angles))
    rows = [
        {"store": name, "memories": count, "age": age}
        | setup.row(name, count, isr[index][column], age)
        | glyph_scores(drawn[index, column], target_rows[column], glyphs)
        for index, name in enumerate(stores)
        for column, age in enumerate(ages)
    ]
    results = setup.results("forgetting", rows)
    record_text(results, glyphs, text, ages)
    for name, store in stores.items():
        by_glyph = [
            _recall_at_each_age(store, GlyphTrial(setup, number, count), glyph, questions)
            for number, glyph in enumerate(glyphs.pictures_of(text))
        ]
        results.add_animation(name, dict(zip(ages, to_ink(torch.stack(by_glyph, 1)), strict=True)))
    return results


def _recall_at_each_age(
    store: Store, trial: GlyphTrial, glyph: Pictures, questions: torch.Tensor
) -> Pictures:
    """Write the glyph in the place of each of these memories in turn, and return its recalls."""
    keys, values, _ = trial.written_memories(len(trial.rows))
    value = trial.as_values(glyph[None]).to(values)
    drawn = []
    for position in questions.split(1):
        position = position.to(keys.device)
        query = trial.queries(position, keys[position])
        recall = split_recall(store, query, keys, values.index_put((position,), value), position)
        drawn.append(trial.as_display_pictures(recall))
    return torch.cat(drawn)


def add_writing_animation(results: Results, setup: Setup) -> None:
    """Write the text to empty stores a character at a time, and then other glyphs.

    After each write, every character so far is recalled. One that comes twice is two memories.
    """
    glyphs, text = setup.glyphs_and_text()
    text_rows = glyphs.rows(text)
    length = len(text_rows)
    trial = GlyphTrial(setup, 0, results.most_memories, text_rows)
    frames = sorted(
        {*range(1, length), *memory_counts.interpolate_counts([length, len(trial.rows)], 4)}
    )
    results.pictures["writing/text"] = to_ink(glyphs.pixels[text_rows])
    results.pictures["writing/memories"] = np.array(frames)
    results.pictures["writing/words"] = np.array(word_lengths(text))
    for name, store in setup.make_stores().items():
        drawn = torch.zeros(len(frames), length, *glyphs.mean.shape)
        for frame, count in zip(drawn, frames, strict=True):
            questions = torch.arange(min(count, length))
            frame[questions] = trial.as_display_pictures(trial.recall(store, count, questions))
        results.pictures[f"written/{name}"] = to_ink(drawn)
