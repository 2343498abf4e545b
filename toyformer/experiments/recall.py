"""Glyphs as each store recalls them while memories are added."""

import math
from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.evaluation.isr import median
from toyformer.evaluation.metrics import glyph_scores
from toyformer.experiments.random_memories import Advance, Setup
from toyformer.experiments.scene import Scene, Staging
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import characters_in, word_lengths
from toyformer.limits import require_memory
from toyformer.memories import grids
from toyformer.results import Results, to_ink
from toyformer.stores import Store, make_store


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
    grid = grids.fitted(memories, 16, 2**13, len(glyphs), "glyphs")
    grid = grids.with_room_for(len(shown), grid, asked=bool(memories))
    dim = staging.dim if staging.cue == "key" else glyphs.size**2
    require_memory(
        grid[-1] * ((trials + 4) * (2 * glyphs.size**2 + dim) + 8 * dim + 4 * queries),
        f"storing {grid[-1]:,} glyphs",
        "use fewer --memories or --trials, or a smaller --size",
    )
    scenes = [Scene(glyphs, shown, grid[-1], staging, trial) for trial in range(trials)]

    results = Results("recall", pd.DataFrame(), summary={"text": "".join(characters_in(text))})
    results.summary |= {"words": word_lengths(text), "columns": grid}
    results.pictures["stored"] = to_ink(glyphs.pixels[shown[slots]])
    pictured = torch.arange(len(shown))
    if staging.cue != "key":
        results.pictures["cue"] = to_ink(scenes[0].damaged(pictured)[slots])
    frames, rows = grids.with_steps_between(grid), []
    for name in names:
        store = make_store(name)
        drawn = [scenes[0].recall(store, count, pictured)[0][slots] for count in frames]
        results.add_animation(name, frames, torch.stack(drawn))
        for count in grid:
            setting = {"store": name, "memories": count, "dim": dim}
            setting |= {"similarity": staging.similarity, "seed": staging.seed}
            rows.append(setting | _measure(store, count, scenes, glyphs, queries))
            advance(1 / len(names) / len(grid))
    results.table = pd.DataFrame(rows)
    return results


def _measure(
    store: Store, count: int, scenes: list[Scene], glyphs: GlyphSet, queries: int
) -> dict[str, float]:
    staging, targets = scenes[0].staging, Setup(1, queries).spread(count)
    drawn, ratios = zip(*(scene.recall(store, count, targets) for scene in scenes), strict=True)
    rows = torch.cat([scene.rows[targets] for scene in scenes])
    predicted = math.nan  # glyphs as keys are far from random, so no formula applies to them
    if staging.cue == "key":
        share = 0.0 if staging.centre else glyphs.mean_share
        predicted = store.predicted_isr(
            count, staging.dim, similarity=staging.similarity, mean_share=share
        )
    return {
        "isr": sum(map(median, ratios)) / len(scenes),
        "isr_predicted": predicted,
        **glyph_scores(torch.cat(drawn), rows, glyphs),
    }
