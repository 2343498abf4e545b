"""The tabs that show a demo's figure, measured a store at a time."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import pandas as pd

from toyformer.app.choices import Choices
from toyformer.app.context import MOST_MEMORIES, AppContext
from toyformer.app.picture import Picture
from toyformer.app.text import tidied
from toyformer.data.glyphs import GlyphSet
from toyformer.data.memory_counts import doubling
from toyformer.experiments.capacity import measure_capacity
from toyformer.experiments.forgetting import MOST_IN_A_CELL, in_a_cell, measure_forgetting
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.setup import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.figures.bars import weight_bars
from toyformer.reporting.figures.curves import capacity_chart, isr_chart
from toyformer.reporting.figures.glyph_figures import age_grid
from toyformer.runs.results import Results
from toyformer.stores import make_store

LIMIT = 8192
SAMPLING = {"trials": 2, "queries": 64}
"""Far fewer than the demos' defaults, so that a chart can follow a slider."""
AGE_TRIALS = 24
"""Each asks only once for each age. With fewer, `outer` would seem to prefer some ages."""


def weights(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Every memory's weight in one recall."""
    picture.among(context, choices)
    picture.drawn_by("weights", **choices.key_flags)
    results = _measured(picture, context, choices.with_beta(choices.weighed), measure_weights)
    picture.chart = lambda: weight_bars(results)


def interference(picture: Picture, context: AppContext, choices: Choices) -> None:
    """ISR against the number of memories, measured and predicted."""
    stores, keys = choices.with_beta(choices.stores), choices.key_flags
    predicted = picture.of_each_store(stores, lambda name: _capacity_of_medians(name, **keys))
    stores = {name: stores[name] for name in predicted}
    picture.captions.append(_caption(stores, predicted, choices.dim))
    # A straight line between doublings could cross 1 far from where the curve does.
    crossings = {round(count) for count in predicted.values() if count and count < MOST_MEMORIES}
    grid = sorted({*doubling(4, MOST_MEMORIES), choices.dim, *crossings})
    picture.drawn_by("interference", memories=grid, **keys, **SAMPLING)
    results = _measured(picture, context, stores, measure_interference)
    picture.chart = lambda: isr_chart(results, "Interference")


def capacity(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Capacity against the key dimension, measured and predicted."""
    dims = tuple(sorted({max(2, choices.dim >> halvings) for halvings in range(4)}))
    picture.drawn_by("capacity", dims=dims, similarity=choices.similarity, limit=LIMIT, **SAMPLING)
    stores = {name: name for name in choices.stores}
    results = _measured(picture, context, stores, _capacities)
    # Of a store's rows, the last is for the slider's own dimension.
    predicted = dict(results.table[["store", "capacity_predicted"]].to_numpy())
    picture.captions.append(_caption(stores, predicted, choices.dim))
    picture.chart = lambda: capacity_chart(results)


def forgetting(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Each store's recall of a text at each age, from the newest to the oldest."""
    typed = tidied(choices.text).replace(" ", "")
    text = in_a_cell(typed)
    if text != typed:
        picture.captions.append(f"Only your first {MOST_IN_A_CELL} characters fit in a cell.")
    count = picture.among(context, choices, fewest=len(text))
    ages = sorted({0, *doubling(4, count - 1)[::2], count - 1})  # few enough for a phone's width
    flags = context.glyph_flags(text) | choices.key_flags
    picture.drawn_by("forgetting", ages=ages, trials=AGE_TRIALS, **flags)
    stores = {name: name for name in choices.aged}
    results = _measured(picture, context, stores, measure_forgetting, context.glyphs_with(text))
    picture.chart = lambda: age_grid(results)


def _measured(
    picture: Picture,
    context: AppContext,
    plain_names: Mapping[str, str],
    measure: Callable[[Setup], Results],
    glyphs: GlyphSet | None = None,
) -> Results:
    """What the picture's command measures, a store at a time, as if they were measured together."""
    setup = context.setup(picture.flags, glyphs)
    each = picture.of_each_store(plain_names, lambda name: measure(replace(setup, stores=(name,))))
    parts = list(each.values())
    table = pd.concat([part.table for part in parts], ignore_index=True)
    table["label"] = table["store"].map(plain_names)
    table["look"] = table["label"].map(context.looks)
    pictures = {name: array for part in parts for name, array in part.pictures.items()}
    picture.captions += [note for part in parts for note in part.notes]
    return Results(parts[0].kind, table, pictures, parts[0].summary | {"animations": list(each)})


# These two are kept, so that ticking one more store does not repeat the others' searches.
@functools.lru_cache(256)
def _capacities(setup: Setup) -> Results:
    return measure_capacity(setup, "isr", LIMIT)


@functools.lru_cache(256)
def _capacity_of_medians(name: str, dim: int, similarity: float) -> float | None:
    """None for a store that forgets, whose formula does not predict a median."""
    store = make_store(name)
    return None if store.forgets else store.capacity(dim, similarity=similarity)


def _caption(
    plain_names: Mapping[str, str], capacities: Mapping[str, float | None], dim: int
) -> str:
    each = "; ".join(f"{plain_names[n]} {_in_words(count)}" for n, count in capacities.items())
    return f"Predicted capacity in memories, at d = {dim}: {each}."


def _in_words(capacity: float | None) -> str:
    if capacity is None:
        return "depends on age"
    if math.isnan(capacity):
        return "has no formula"
    if math.isinf(capacity):
        return "never fills"
    return f"holds {capacity:,.0f}" if capacity < 1e9 else "holds over a billion"
