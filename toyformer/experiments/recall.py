"""Glyphs as each store recalls them while memories are added."""

import itertools
import math

import pandas as pd
import torch

from toyformer.data import memory_counts
from toyformer.evaluation.evaluate import add_text
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results, to_ink
from toyformer.support import console
from toyformer.support.limits import require_memory

MOST_REPEATS = 8


def measure_recall(setup: Setup) -> Results:
    """Pictures of the text, and curves over some glyphs in each trial."""
    glyphs, text = setup.glyphs_and_text()
    shown, slots = glyphs.distinct_rows(text)
    # Near the whole set, the stored glyphs' mean tends to zero, and ISR falls below its prediction.
    grid = setup.grid(4 if setup.keys else 16, 2**13)
    grid = memory_counts.with_room_for(len(shown), grid, asked=bool(setup.memories))
    most = grid[-1]
    require_memory(
        most * (12 * glyphs.size**2 + 14 * setup.dim + 4 * setup.queries),
        f"storing {most:,} glyphs",
        "use fewer --memories, or a smaller --size",
    )
    stores = setup.each_store()
    first = GlyphTrial(setup, 0, most, shown)
    pictured = torch.arange(len(shown))

    # A scenario that asks few questions is repeated, so that its scores rest on as many recalls.
    repeats = math.ceil(min(setup.queries, most) / len(first.questions(most)))
    trials = setup.trials * min(repeats, MOST_REPEATS)
    scores = []
    for number in console.progress("recall", range(trials)):
        scene = GlyphTrial(setup, number, most, shown)
        for count, (name, store) in itertools.product(grid, stores.items()):
            questions = scene.questions(count)
            recall = scene.recall(store, count, questions)
            scores.append(
                {"store": name, "memories": count, "isr": recall.median_isr()}
                | glyph_scores(scene.as_pictures(recall), scene.rows[questions], glyphs)
            )
    means = pd.DataFrame(scores).groupby(["store", "memories"]).mean().to_dict("index")
    rows = [
        setup.row(name, count, means[name, count]["isr"]) | means[name, count]
        for name, count in itertools.product(stores, grid)
    ]

    results = setup.results("recall", rows)
    add_text(results, glyphs, text, grid)
    for name, store in stores.items():
        frames = {
            count: to_ink(first.as_shown(first.recall(store, count, pictured))[slots])
            for count in memory_counts.with_steps_between(grid)
        }
        results.add_animation(name, frames)
    if setup.cue != "key":
        results.pictures["cue"] = to_ink(first.damaged(pictured)[slots])
    return results
