"""Glyphs as each store recalls them while memories are added."""

import itertools
import math
from collections import defaultdict

import pandas as pd
import torch

from toyformer.data import memory_counts
from toyformer.evaluation.evaluate import record_text
from toyformer.evaluation.isr import measure_isr
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import measure_oldest
from toyformer.runs.results import Results, to_ink
from toyformer.support import console
from toyformer.support.limits import require_memory

MAX_REPEATS = 8


def measure_recall(setup: Setup) -> Results:
    """Picture the text as each store recalls it, and score a sample of glyphs in each trial."""
    glyphs, text = setup.glyphs_and_text()
    text_rows, char_indices = glyphs.unique_rows(text)
    # Near the whole set, the stored glyphs' mean tends to zero, and ISR falls below its prediction.
    grid = setup.memory_grid(4 if setup.keys else 16, 2**13)
    grid = memory_counts.counts_with_room_for(len(text_rows), grid, asked=bool(setup.memories))
    max_memories = grid[-1]
    require_memory(
        max_memories * (12 * glyphs.size**2 + 14 * setup.dim + 4 * setup.queries),
        f"storing {max_memories:,} glyphs",
        "use fewer --memories, or a smaller --size",
    )
    stores = setup.make_stores()
    first_trial = GlyphTrial(setup, 0, max_memories, text_rows)
    text_questions = torch.arange(len(text_rows))

    # A scenario that asks few questions is repeated, so that its scores rest on as many recalls.
    repeats = math.ceil(
        min(setup.queries, max_memories) / len(first_trial.sample_questions(max_memories))
    )
    trials = setup.trials * min(repeats, MAX_REPEATS)
    scores, angles = [], defaultdict(list)
    for number in console.progress_bar("recall", range(trials)):
        trial = GlyphTrial(setup, number, max_memories, text_rows)
        for count, (name, store) in itertools.product(grid, stores.items()):
            questions = trial.sample_questions(count)
            recall = trial.recall(store, count, questions)
            angles[name, count].append(recall.angles(trial.mean_value))
            scores.append(
                {"store": name, "memories": count}
                | glyph_scores(trial.as_pictures(recall), trial.rows[questions], glyphs)
            )
    isr = {point: measure_isr(samples) for point, samples in angles.items()}
    # The scores are over all ages, and the ISR is over the oldest memories.
    ordered = {name: store for name, store in stores.items() if setup.asks_for_oldest(store)}
    for count in console.progress_bar("oldest memories", grid):
        oldest = measure_oldest(setup, ordered, count, GlyphTrial)
        isr |= {(name, count): measured for name, measured in oldest.items()}
    means = pd.DataFrame(scores).groupby(["store", "memories"]).mean().to_dict("index")
    rows = [
        setup.row(name, count, isr[name, count]) | means[name, count]
        for name, count in itertools.product(stores, grid)
    ]

    results = setup.results("recall", rows)
    record_text(results, glyphs, text, grid)
    for name, store in stores.items():
        frames = {
            count: to_ink(
                first_trial.as_display_pictures(first_trial.recall(store, count, text_questions))[
                    char_indices
                ]
            )
            for count in memory_counts.interpolate_counts(grid)
        }
        results.add_animation(name, frames)
    if setup.cue != "key":
        results.pictures["cue"] = to_ink(first_trial.damaged_cues(text_questions)[char_indices])
    return results
