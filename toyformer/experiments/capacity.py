"""How many memories a store holds: double them until recall fails."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch

from toyformer.evaluation import metrics
from toyformer.experiments.random_memories import Advance, Setup, isr_curves, spread
from toyformer.memories.grids import doubling
from toyformer.results import Results
from toyformer.stores import Store, make_store

Criterion = Literal["isr", "identified"]
MEMORIES_IN_ALL_TRIALS = 2**20
FEWEST_TRIALS = 5
FLAT = 1.2
"""Doubling M usually raises ISR by 1.41. Under a β rule it may barely rise, so that a little noise
moves the crossing a long way; such a curve is measured again with twenty times the trials."""


def measure_capacity(
    names: Sequence[str],
    dims: Sequence[int],
    criterion: Criterion,
    limit: int,
    setup: Setup,
    trials: int,
    advance: Advance = lambda share: None,
    most_held: int | None = None,
) -> Results:
    """A row for each store and dimension. The search never looks at the prediction.

    A capacity beyond `limit` is left empty, with the limit under `more_than`. For a store that
    must hold all its memories at once, the search may end sooner, at `most_held`.
    """
    limit = limit if setup.glyphs is None else min(limit, len(setup.glyphs))
    stores = {name: make_store(name) for name in names}
    limits = {
        name: limit if setup.streams(store) else min(limit, most_held or limit)
        for name, store in stores.items()
    }
    if criterion == "identified" or not all(map(setup.streams, stores.values())):
        replace(setup, dim=max(dims)).require_room(min(limit, 8 * max(dims) ** 2))
    rows = []
    for dim in dims:
        found = _search(
            stores, criterion, limits, replace(setup, dim=dim), trials, advance, len(dims)
        )
        for name, store in stores.items():
            beyond = math.isinf(found[name])
            predicted = store.capacity(dim, similarity=setup.similarity)
            rows.append(
                {
                    "store": name,
                    "dim": dim,
                    "similarity": setup.similarity,
                    "seed": setup.seed,
                    "capacity": math.nan if beyond else found[name],
                    "more_than": limits[name] if beyond else math.nan,
                    "capacity_predicted": predicted if criterion == "isr" else math.nan,
                }
            )
    return Results("capacity", pd.DataFrame(rows), summary={"criterion": criterion})


def _search(
    stores: dict[str, Store],
    criterion: Criterion,
    limits: dict[str, int],
    setup: Setup,
    trials: int,
    advance: Advance,
    searches: int,
) -> dict[str, float]:
    crossing = metrics.isr_reaches_one if criterion == "isr" else metrics.identified_falls_to_half
    limit = max(limits.values())
    # Least squares changes its ways at M = d, so the grid passes through d.
    below = [setup.dim >> n for n in range(setup.dim.bit_length())]
    grid = sorted(
        m for m in {1, *below, *doubling(setup.dim, limit), *limits.values()} if m <= limit
    )
    curves: dict[str, list[float]] = {name: [] for name in stores}
    found = dict.fromkeys(stores, math.inf)
    for done, count in enumerate(grid, 1):
        if holding := [
            name for name in stores if math.isinf(found[name]) and count <= limits[name]
        ]:
            repeats = _repeats(trials, count)
            scores = _scores([stores[name] for name in holding], count, criterion, setup, repeats)
            for name, score in zip(holding, scores, strict=True):
                curves[name].append(score)
                found[name] = crossing(grid[:done], curves[name])
        advance(count / sum(grid) / searches)
    for name, curve in curves.items():
        if not math.isfinite(found[name]) or len(curve) == 1:
            continue
        if grid[len(curve) - 1] == setup.dim:
            # The curve may have a pole here, and a line drawn to that would cross at once.
            near = sorted({round(m) for m in np.linspace(setup.dim // 2, setup.dim, 17)})
            again = [_scores([stores[name]], m, criterion, setup, trials)[0] for m in near]
            found[name] = min(crossing([1, *near], [curve[0], *again]), setup.dim)
        elif criterion == "isr" and curve[-1] < FLAT * curve[-2]:
            near = grid[max(1, len(curve) - 3) : len(curve) + 1]
            again = [
                _scores([stores[name]], m, "isr", setup, _repeats(20 * trials, m))[0] for m in near
            ]
            found[name] = min(crossing(near, again), near[-1])
    return found


def _repeats(trials: int, count: int) -> int:
    """Many memories average out by themselves, and need fewer trials."""
    return min(trials, max(FEWEST_TRIALS, MEMORIES_IN_ALL_TRIALS // count))


def _scores(
    stores: list[Store], count: int, criterion: Criterion, setup: Setup, trials: int
) -> list[float]:
    if criterion == "isr":
        return isr_curves(stores, [count], setup, trials, pooled=True)[:, 0].tolist()
    setup.require_room(count)
    right = torch.zeros(len(stores))
    for trial in range(trials):
        keys, values = setup.draw(trial, 0, count)
        targets = spread(count, setup.queries).to(setup.device)
        queries = setup.ask(trial, keys[targets])
        for index, store in enumerate(stores):
            likeness = store.recall(queries, keys, values) @ values.T
            right[index] += (likeness.cpu().numpy().argmax(-1) == targets.cpu().numpy()).mean()
    return (right / trials).tolist()
