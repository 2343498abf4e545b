"""The tabs that show a demo's figure. They measure one store at a time."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from toyformer.app.captions import (
    describe_measured_capacities,
    describe_predicted_capacities,
    describe_target_shares,
)
from toyformer.app.choices import Choices
from toyformer.app.context import MAX_MEMORIES, AppContext
from toyformer.app.picture import Picture
from toyformer.app.text import normalize_text
from toyformer.data.glyphs import GlyphSet
from toyformer.data.memory_counts import doubling_grid
from toyformer.experiments.capacity import measure_capacity
from toyformer.experiments.forgetting import (
    MAX_CHARS_PER_CELL,
    measure_forgetting,
    truncate_to_cell,
)
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.setup import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.figures.bars import weight_bar_chart
from toyformer.reporting.figures.curves import capacity_chart, isr_chart
from toyformer.reporting.figures.glyph_figures import age_grid
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary
from toyformer.stores import make_store

SEARCH_LIMIT = 8192
SAMPLING = {"trials": 8, "queries": 16}
"""These are far fewer samples than the demos take, so that a chart can follow a slider. A store
that forgets has as few as one oldest memory in a trial, so the trials cannot be fewer."""
AGE_TRIALS = 24
"""A trial queries each age once. With fewer trials, `outer` would seem to prefer some ages."""


def draw_weights(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Chart every memory's weight in one recall."""
    picture.resolve_memories(context, choices)
    picture.set_command("weights", **choices.key_flags)
    results = _measure_stores(picture, context, choices.with_beta(choices.weighed), measure_weights)
    picture.captions += describe_target_shares(results)
    picture.chart = lambda: weight_bar_chart(results)


def draw_interference(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Chart the measured and the predicted ISR against the number of memories."""
    stores, keys = choices.with_beta(choices.stores), choices.key_flags
    predicted = picture.measure_each_store(stores, lambda name: _predicted_capacity(name, **keys))
    stores = {name: stores[name] for name in predicted}
    picture.captions.append(describe_predicted_capacities(stores, predicted, choices.dim))
    # A straight line between doublings could cross 1 far from where the curve does.
    crossings = {round(count) for count in predicted.values() if count < MAX_MEMORIES}
    grid = sorted({*doubling_grid(4, MAX_MEMORIES), choices.dim, *crossings})
    picture.set_command("interference", memories=grid, **keys, **SAMPLING)
    results = _measure_stores(picture, context, stores, measure_interference)
    picture.chart = lambda: isr_chart(results, "Interference")


def draw_capacity(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Chart the measured and the predicted capacity against the key dimension."""
    dims = tuple(sorted({max(2, choices.dim >> halvings) for halvings in range(4)}))
    picture.set_command(
        "capacity", dims=dims, similarity=choices.similarity, limit=SEARCH_LIMIT, **SAMPLING
    )
    stores = {name: name for name in choices.stores}
    results = _measure_stores(picture, context, stores, _measure_capacity_cached)
    picture.captions.append(describe_measured_capacities(results.table, choices.dim))
    picture.chart = lambda: capacity_chart(results)


def draw_forgetting(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Show each store's recall of a text at each age, from the newest to the oldest."""
    full_text = normalize_text(choices.text).replace(" ", "")
    text = truncate_to_cell(full_text)
    if text != full_text:
        picture.captions.append(f"This tab shows only your first {MAX_CHARS_PER_CELL} characters.")
    count = picture.resolve_memories(context, choices, fewest=len(text))
    # Every second doubling is skipped, so that the grid fits a phone's width.
    ages = sorted({0, *doubling_grid(4, count - 1)[::2], count - 1})
    flags = context.glyph_flags(text) | choices.key_flags
    picture.set_command("forgetting", ages=ages, trials=AGE_TRIALS, **flags)
    stores = choices.with_beta(choices.aged)
    results = _measure_stores(
        picture, context, stores, measure_forgetting, context.glyphs_with(text)
    )
    picture.chart = lambda: age_grid(results)


def _measure_stores(
    picture: Picture,
    context: AppContext,
    plain_names: Mapping[str, str],
    measure: Callable[[Setup], Results],
    glyphs: GlyphSet | None = None,
) -> Results[Any]:
    """Measure each store as the picture's command would, and merge the results into one."""
    setup = context.make_setup(picture.flags, glyphs)
    by_store = picture.measure_each_store(
        plain_names, lambda name: measure(replace(setup, stores=(name,)))
    )
    parts = list(by_store.values())
    table = pd.concat([part.table for part in parts], ignore_index=True)
    table["label"] = table["store"].map(plain_names)
    table["line_style"] = table["label"].map(context.line_styles)
    pictures = {name: array for part in parts for name, array in part.pictures.items()}
    picture.captions += [note for part in parts for note in part.notes]
    merged = Results[Any](parts[0].kind, table, pictures, parts[0].summary | {"animations": []})
    for name, part in by_store.items():
        if "animations" in part.summary:
            merged.add_animation(plain_names[name], part.animation(name))
    return merged


# These two are cached, so that ticking one more store does not repeat the others' searches.
@functools.lru_cache(256)
def _measure_capacity_cached(setup: Setup) -> Results[DemoSummary]:
    return measure_capacity(setup, "isr", SEARCH_LIMIT)


@functools.lru_cache(256)
def _predicted_capacity(name: str, dim: int, similarity: float) -> float:
    return make_store(name).capacity(dim, similarity=similarity)
