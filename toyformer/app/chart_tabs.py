"""The tabs that show a demo's figure, measured a store at a time."""

import functools
import math
from collections.abc import Iterable
from typing import Any

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import MOST_MEMORIES, Picture, joined
from toyformer.app.text import tidied
from toyformer.experiments.capacity import measure_capacity
from toyformer.experiments.forgetting import measure_forgetting
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.setup import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.glyphs.characters import characters_in
from toyformer.memories.grids import doubling
from toyformer.reporting.figures.bars import weight_bars
from toyformer.reporting.figures.curves import capacity_chart, isr_chart
from toyformer.reporting.figures.glyph_figures import age_grid
from toyformer.results import Results
from toyformer.stores import make_store

LIMIT = 8192
SAMPLING: dict[str, Any] = {"trials": 2, "queries": 64}
"""Far fewer than the demos' defaults, so that a chart can follow a slider."""


def weights(context: AppContext, choices: Choices) -> Picture:
    """Every memory's weight in one recall."""
    picture = Picture()
    count = picture.among(choices.memories, MOST_MEMORIES)
    setup = _setup(context, choices)
    each = picture.of_each_store(
        choices.with_beta(choices.weighed), lambda name: measure_weights([name], [count], setup)
    )
    picture.chart = lambda: weight_bars(joined(each))
    return picture.drawn_by("weights", memories=count, **choices.key_flags)


def interference(context: AppContext, choices: Choices) -> Picture:
    """ISR against the number of memories, measured and predicted."""
    picture = Picture()
    setup = _setup(context, choices)
    stores = choices.with_beta(choices.stores)
    predicted = picture.of_each_store(stores, lambda name: _predicted_capacity(name, setup))
    # The curves are medians, which a forgetting store's formula does not predict.
    known = {name: count for name, count in predicted.items() if not make_store(name).forgets}
    picture.caption = _caption(predicted, known, setup)
    # A straight line between doublings could cross 1 far from where the curve does.
    crossings = {round(count) for count in known.values() if count < MOST_MEMORIES}
    grid = sorted({*doubling(4, MOST_MEMORIES), setup.dim, *crossings})
    each = picture.of_each_store(predicted, lambda name: measure_interference([name], grid, setup))
    picture.chart = lambda: isr_chart(joined(each).table, "Interference")
    return picture.drawn_by("interference", memories=grid, **choices.key_flags, **SAMPLING)


def capacity(context: AppContext, choices: Choices) -> Picture:
    """Capacity against the key dimension, measured and predicted."""
    picture = Picture()
    setup = _setup(context, choices)
    dims = tuple(sorted({max(2, setup.dim >> halvings) for halvings in range(4)}))
    each = picture.of_each_store(choices.stores, lambda name: _capacities(name, dims, setup))
    predicted = {name: one.table["capacity_predicted"].iloc[-1] for name, one in each.items()}
    picture.caption = _caption(each, predicted, setup)
    picture.chart = lambda: capacity_chart(joined(each))
    return picture.drawn_by(
        "capacity", dims=dims, similarity=setup.similarity, limit=LIMIT, **SAMPLING
    )


def forgetting(context: AppContext, choices: Choices) -> Picture:
    """Each store's recall of a text at each age, from the newest to the oldest."""
    text = tidied(choices.text).replace(" ", "")[:4]  # as many as the demo's grid shows
    glyphs = context.glyphs_with(text)
    picture = Picture()
    most = min(len(glyphs), MOST_MEMORIES)
    count = picture.among(choices.memories, most, fewest=len(characters_in(text)))
    setup = Setup(**choices.key_flags, device=context.device, glyphs=glyphs)
    ages = sorted({0, *doubling(4, count - 1)[::2], count - 1})  # few enough for a phone's width
    each = picture.of_each_store(
        choices.aged, lambda name: measure_forgetting([name], text, count, ages, setup)
    )
    picture.chart = lambda: age_grid(joined(each))
    flags = context.glyph_flags(text, count) | choices.key_flags
    return picture.drawn_by("forgetting", ages=ages, **flags)


def _setup(context: AppContext, choices: Choices) -> Setup:
    return Setup(**choices.key_flags, **SAMPLING, device=context.device)


# These two are kept, so that ticking one more store does not repeat the others' searches.
@functools.lru_cache(256)
def _capacities(name: str, dims: tuple[int, ...], setup: Setup) -> Results:
    return measure_capacity([name], dims, "isr", LIMIT, setup)


@functools.lru_cache(256)
def _predicted_capacity(name: str, setup: Setup) -> float:
    return make_store(name).capacity(setup.dim, similarity=setup.similarity)


def _caption(stores: Iterable[str], capacities: dict[str, float], setup: Setup) -> str:
    def in_words(capacity: float | None) -> str:
        if capacity is None:
            return "depends on age"
        if math.isnan(capacity):
            return "no formula"
        return "never fills" if math.isinf(capacity) else f"{capacity:,.0f}"

    each = "; ".join(f"{name} {in_words(capacities.get(name))}" for name in stores)
    return f"Predicted capacity at d = {setup.dim}: {each}."
