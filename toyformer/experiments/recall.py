"""Glyphs as each store recalls them while memories are added."""

import itertools
import math
from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.evaluation.isr import median
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.predicted import predictions, record_choices
from toyformer.experiments.random_memories import Advance, spread
from toyformer.experiments.scene import Scene, Staging
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import characters_in, word_lengths
from toyformer.limits import require_memory
from toyformer.memories import grids
from toyformer.memories.scenarios import make_scenario
from toyformer.results import Results, to_ink
from toyformer.stores import Store, make_store

MOST_REPEATS = 8


def measure_recall(
    names: Sequence[str],
    glyphs: GlyphSet,
    text: str,
    memories: Sequence[int] | None,
    staging: Staging,
    trials: int,
    queries: int,
    advance: Advance = lambda share: None,
) -> Results:
    """Pictures of `text`, and curves over `queries` glyphs in each of `trials` scenes."""
    shown, slots = glyphs.distinct_rows(text)
    # Near the whole set, the stored glyphs' mean tends to zero, and ISR falls below its prediction.
    grid = grids.fitted(memories, 4 if staging.keys else 16, 2**13, *staging.available(glyphs))
    grid = grids.with_room_for(len(shown), grid, asked=bool(memories))
    dim = staging.dim if staging.cue == "key" else glyphs.size**2
    require_memory(
        grid[-1] * (6 * (2 * glyphs.size**2 + dim) + 8 * dim + 4 * queries),
        f"storing {grid[-1]:,} glyphs",
        "use fewer --memories, or a smaller --size",
    )
    stores, scene = (
        {name: make_store(name) for name in names},
        Scene(glyphs, shown, grid[-1], staging),
    )

    results = Results("recall", pd.DataFrame(), summary={"text": "".join(characters_in(text))})
    results.summary |= {"words": word_lengths(text), "columns": grid}
    results.pictures["stored"] = to_ink(glyphs.pixels[shown[slots]])
    pictured, frames = torch.arange(len(shown)), grids.with_steps_between(grid)
    if staging.cue != "key":
        results.pictures["cue"] = to_ink(scene.damaged(pictured)[slots])
    for name, store in stores.items():
        drawn = [scene.recall(store, count, pictured)[0][slots] for count in frames]
        results.add_animation(name, frames, torch.stack(drawn))

    # A scenario that asks few questions is repeated, so that its scores rest on as many recalls.
    questions = len(scene.arranged(grid[-1])[2])
    trials *= min(math.ceil(min(queries, grid[-1]) / questions), MOST_REPEATS)
    scores = []
    for trial in range(trials):
        scene = Scene(glyphs, shown, grid[-1], staging, trial)
        for count, (name, store) in itertools.product(grid, stores.items()):
            targets = spread(len(scene.arranged(count)[2]), queries)
            recalled, ratios = scene.recall(store, count, targets)
            scores.append(
                {"store": name, "memories": count, "isr": median(ratios)}
                | glyph_scores(recalled, scene.rows[targets], glyphs)
            )
            advance(1 / trials / len(grid) / len(stores))
    means = pd.DataFrame(scores).groupby(["store", "memories"]).mean().to_dict("index")
    results.table = pd.DataFrame(
        {"store": name, "memories": count, "dim": dim}
        | {"similarity": staging.similarity, "seed": staging.seed}
        | {"isr": means[name, count].pop("isr")}
        | _predictions(store, count, staging, glyphs)
        | means[name, count]
        for (name, store), count in itertools.product(stores.items(), grid)
    )
    record_choices(results, staging.scenario, staging.keys)
    return results


def _predictions(store: Store, count: int, staging: Staging, glyphs: GlyphSet) -> dict[str, float]:
    if staging.cue != "key":  # glyphs as keys are far from random, so no formula applies to them
        return {"isr_predicted": math.nan}
    return predictions(
        store,
        count,
        staging.dim,
        staging.keys,
        make_scenario(staging.scenario),
        similarity=staging.similarity,
        mean_share=0.0 if staging.centre else glyphs.mean_share,
    )
