"""The tabs that show charts. They store random vectors, as their demos do."""

import functools
import math
from collections.abc import Iterable

from toyformer.app.choices import Choices
from toyformer.app.exhibit import Exhibit
from toyformer.app.picture import Picture, among, joined
from toyformer.experiments.capacity import measure_capacity
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.setup import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.memories.grids import doubling
from toyformer.reporting.bars import weight_bars
from toyformer.reporting.curves import capacity_chart, isr_chart
from toyformer.results import Results
from toyformer.stores import make_store

MOST_MEMORIES, LIMIT, TRIALS, QUERIES = 4096, 8192, 2, 64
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
    stores = list(map(choices.with_beta, choices.stores))
    predicted = picture.of_each_store(stores, lambda name: _predicted_capacity(name, setup))
    # The curves are medians, which a forgetting store's formula does not predict.
    known = {name: count for name, count in predicted.items() if not make_store(name).forgets}
    picture.caption = _caption(predicted, known, setup)
    # A straight line between doublings could cross 1 far from where the curve does.
    crossings = {round(count) for count in known.values() if count < MOST_MEMORIES}
    grid = sorted({*doubling(4, MOST_MEMORIES), setup.dim, *crossings})
    each = picture.of_each_store(predicted, lambda name: measure_interference([name], grid, setup))
    picture.chart = lambda: isr_chart(joined(each).table, "Interference")
    flags = {"dim": setup.dim, "similarity": setup.similarity, "trials": TRIALS, "queries": QUERIES}
    return picture.drawn_by("interference", stores=list(each), memories=grid, **flags)


def capacity(exhibit: Exhibit, choices: Choices) -> Picture:
    """Capacity against the key dimension, measured and predicted."""
    picture, setup = Picture(), _setup(exhibit, choices)
    dims = tuple(sorted({max(2, setup.dim >> halvings) for halvings in range(4)}))
    each = picture.of_each_store(choices.stores, lambda name: _capacities(name, dims, setup))
    predicted = {name: one.table["capacity_predicted"].iloc[-1] for name, one in each.items()}
    picture.caption = _caption(each, predicted, setup)
    picture.chart = lambda: capacity_chart(joined(each))
    flags = {"similarity": setup.similarity, "limit": LIMIT, "trials": TRIALS, "queries": QUERIES}
    return picture.drawn_by("capacity", stores=list(each), dims=dims, **flags)


def _setup(exhibit: Exhibit, choices: Choices) -> Setup:
    return Setup(choices.dim, choices.similarity, TRIALS, QUERIES, device=exhibit.device)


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
