"""The tabs that show charts. They store random vectors, as their demos do."""

import math
from collections.abc import Sequence

from toyformer.app.choices import Choices
from toyformer.app.exhibit import Exhibit
from toyformer.app.picture import Picture, among, joined
from toyformer.experiments.capacity import measure_capacity
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.random_memories import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.memories.grids import doubling
from toyformer.reporting.bars import weight_bars
from toyformer.reporting.curves import capacity_chart, isr_chart
from toyformer.stores import make_store

MOST_MEMORIES, TRIALS, QUERIES = 4096, 2, 64
"""Far fewer than the demos' defaults, so that a chart can follow a slider."""


def weights(exhibit: Exhibit, choices: Choices) -> Picture:
    """Every memory's weight in one recall."""
    count, setup = min(choices.memories, MOST_MEMORIES), _setup(exhibit, choices)
    picture = Picture(among(count, choices.memories))
    each = picture.of_each_store(
        choices.weighed, lambda name: measure_weights([choices.with_beta(name)], [count], setup)
    )
    picture.chart = lambda: weight_bars(joined(each))
    keys = {"dim": setup.dim, "similarity": setup.similarity}
    stores = list(map(choices.with_beta, each))
    return picture.drawn_by("weights", stores=stores, memories=count, **keys)


def interference(exhibit: Exhibit, choices: Choices) -> Picture:
    """ISR against the number of memories, measured and predicted."""
    picture, setup = Picture(), _setup(exhibit, choices)
    capacities = _predict_capacities(picture, list(map(choices.with_beta, choices.stores)), setup)
    # A straight line between doublings could cross 1 far from where the curve does.
    crossings = {round(count) for count in capacities.values() if count < MOST_MEMORIES}
    grid = sorted({*doubling(4, MOST_MEMORIES), setup.dim, *crossings})
    each = picture.of_each_store(
        capacities, lambda name: measure_interference([name], grid, setup, TRIALS)
    )
    picture.chart = lambda: isr_chart(joined(each).table, "Interference")
    keys = {"dim": setup.dim, "similarity": setup.similarity}
    return picture.drawn_by(
        "interference", stores=list(each), memories=grid, **keys, trials=TRIALS, queries=QUERIES
    )


def capacity(exhibit: Exhibit, choices: Choices) -> Picture:
    """Capacity against the key dimension, measured and predicted."""
    picture, setup = Picture(), _setup(exhibit, choices)
    dims = sorted({max(2, setup.dim >> halvings) for halvings in range(4)})
    each = picture.of_each_store(
        _predict_capacities(picture, choices.stores, setup),
        lambda name: measure_capacity([name], dims, "isr", 2 * MOST_MEMORIES, setup, TRIALS),
    )
    picture.chart = lambda: capacity_chart(joined(each))
    search = {"limit": 2 * MOST_MEMORIES, "trials": TRIALS, "queries": QUERIES}
    return picture.drawn_by(
        "capacity", stores=list(each), dims=dims, similarity=setup.similarity, **search
    )


def _setup(exhibit: Exhibit, choices: Choices) -> Setup:
    return Setup(choices.dim, QUERIES, choices.similarity, device=exhibit.device)


def _predict_capacities(picture: Picture, stores: Sequence[str], setup: Setup) -> dict[str, float]:
    """They go into the picture's caption too."""
    capacities = picture.of_each_store(
        stores, lambda name: make_store(name).capacity(setup.dim, similarity=setup.similarity)
    )
    each = "; ".join(f"{name} {_in_words(count)}" for name, count in capacities.items())
    picture.caption = f"Predicted capacity at d = {setup.dim}: {each}."
    return capacities


def _in_words(capacity: float) -> str:
    if math.isnan(capacity):
        return "no formula"
    return "never fills" if math.isinf(capacity) else f"{capacity:,.0f}"
