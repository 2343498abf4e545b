"""How many memories a store holds: double them until recall fails."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd
import torch

from toyformer.experiments import metrics
from toyformer.experiments.grids import doubling
from toyformer.experiments.random_memories import Advance, Setup, isr_curves, streams
from toyformer.results import Results
from toyformer.stores import Store, make_store

Criterion = Literal["isr", "identified"]
FULL_TRIALS_UP_TO = 2**14
FEWEST_TRIALS = 5


def measure_capacity(
    names: Sequence[str],
    dims: Sequence[int],
    criterion: Criterion,
    limit: int,
    setup: Setup,
    trials: int,
    advance: Advance = lambda share: None,
) -> Results:
    """A row for each store and dimension. The search never looks at the prediction.

    A capacity beyond `limit` is left empty, with the limit under `more_than`.
    """
    stores = {name: make_store(name) for name in names}
    if criterion == "identified" or not all(map(streams, stores.values())):
        replace(setup, dim=max(dims)).require_room(min(limit, 8 * max(dims) ** 2))
    rows = []
    for dim in dims:
        found = _search(
            stores, criterion, limit, replace(setup, dim=dim), trials, advance, len(dims)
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
                    "more_than": limit if beyond else math.nan,
                    "capacity_predicted": predicted if criterion == "isr" else math.nan,
                }
            )
    return Results("capacity", pd.DataFrame(rows), summary={"criterion": criterion})


def _search(
    stores: dict[str, Store],
    criterion: Criterion,
    limit: int,
    setup: Setup,
    trials: int,
    advance: Advance,
    searches: int,
) -> dict[str, float]:
    crossing = metrics.isr_reaches_one if criterion == "isr" else metrics.identified_falls_to_half
    # Least squares changes its ways at M = d, so the grid passes through d.
    below = [setup.dim >> n for n in range(setup.dim.bit_length())]
    grid = sorted(m for m in {1, *below, *doubling(setup.dim, limit), limit} if m <= limit)
    curves: dict[str, list[float]] = {name: [] for name in stores}
    found = dict.fromkeys(stores, math.inf)
    for done, count in enumerate(grid, 1):
        if holding := [name for name in stores if math.isinf(found[name])]:
            # Many memories average out by themselves, and need fewer trials.
            repeats = min(trials, max(FEWEST_TRIALS, trials * FULL_TRIALS_UP_TO // count))
            scores = _scores([stores[name] for name in holding], count, criterion, setup, repeats)
            for name, score in zip(holding, scores, strict=True):
                curves[name].append(score)
                found[name] = crossing(grid[:done], curves[name])
        advance(count / sum(grid) / searches)
    return found


def _scores(
    stores: list[Store], count: int, criterion: Criterion, setup: Setup, trials: int
) -> list[float]:
    if criterion == "isr":
        return isr_curves(stores, [count], setup, trials, lambda share: None)[:, 0].tolist()
    setup.require_room(count)
    right = torch.zeros(len(stores))
    for trial in range(trials):
        keys, values = setup.draw(trial, 0, count)
        targets = setup.spread(count)
        queries = setup.ask(trial, keys[targets])
        for index, store in enumerate(stores):
            likeness = store.recall(queries, keys, values) @ values.T
            right[index] += (likeness.cpu().numpy().argmax(-1) == targets.cpu().numpy()).mean()
    return (right / trials).tolist()
