"""Glyphs as each store recalls them while memories are added."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import torch

from toyformer.evaluation.examination import add_text
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.scene import Scene
from toyformer.experiments.setup import Advance, Setup
from toyformer.results import Results, to_ink
from toyformer.sources import grids
from toyformer.stores import make_store
from toyformer.support.limits import require_memory

MOST_REPEATS = 8


def measure_recall(
    names: Sequence[str],
    text: str | None,
    memories: Sequence[int] | None,
    setup: Setup,
    advance: Advance = lambda share: None,
) -> Results:
    """Pictures of `text`, and curves over some glyphs in each trial."""
    glyphs = setup.glyphs
    assert glyphs is not None
    text = glyphs.showcase() if text is None else text
    shown, slots = glyphs.distinct_rows(text)
    # Near the whole set, the stored glyphs' mean tends to zero, and ISR falls below its prediction.
    grid = setup.grid(memories, 4 if setup.keys else 16, 2**13)
    grid = grids.with_room_for(len(shown), grid, asked=bool(memories))
    if setup.cue != "key":
        setup = replace(setup, dim=glyphs.size**2)
    require_memory(
        grid[-1] * (12 * glyphs.size**2 + 14 * setup.dim + 4 * setup.queries),
        f"storing {grid[-1]:,} glyphs",
        "use fewer --memories, or a smaller --size",
    )
    stores = {name: make_store(name) for name in names}
    first = Scene(setup, 0, grid[-1], shown)
    pictured = torch.arange(len(shown))
    frames = grids.with_steps_between(grid)
    drawn = {
        name: [first.as_shown(first.recall(store, count, pictured))[slots] for count in frames]
        for name, store in stores.items()
    }

    # A scenario that asks few questions is repeated, so that its scores rest on as many recalls.
    repeats = math.ceil(min(setup.queries, grid[-1]) / len(first.questions(grid[-1])))
    trials = setup.trials * min(repeats, MOST_REPEATS)
    scores = []
    for number in range(trials):
        scene = Scene(setup, number, grid[-1], shown)
        for count, (name, store) in itertools.product(grid, stores.items()):
            questions = scene.questions(count)
            recall = scene.recall(store, count, questions)
            scores.append(
                {"store": name, "memories": count, "isr": recall.median_isr()}
                | glyph_scores(scene.as_pictures(recall), scene.rows[questions], glyphs)
            )
            advance(1 / trials / len(grid) / len(stores))
    means = pd.DataFrame(scores).groupby(["store", "memories"]).mean().to_dict("index")
    rows = [
        setup.row(name, count, means[name, count]["isr"]) | means[name, count]
        for name, count in itertools.product(stores, grid)
    ]

    results = setup.results("recall", rows)
    add_text(results, glyphs, text, grid)
    for name in stores:
        results.add_animation(name, frames, torch.stack(drawn[name]))
    if setup.cue != "key":
        results.pictures["cue"] = to_ink(first.damaged(pictured)[slots])
    return results
