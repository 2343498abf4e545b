"""How many memories a store holds: double them until recall fails."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch

from toyformer.evaluation import metrics
from toyformer.evaluation.isr import no_isr_note
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Advance, Setup
from toyformer.experiments.trial import random_trial
from toyformer.results import Results
from toyformer.sources.grids import doubling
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
    advance: Advance = lambda share: None,
    most_held: int | None = None,
) -> Results:
    """A row for each store and dimension. The search never looks at the prediction.

    A capacity beyond `limit` is left empty, with the limit under `more_than`. For a store that
    must hold all its memories at once, the search may end sooner, at `most_held`.
    """
    limit = min(limit, setup.supply()[0])
    stores = {name: make_store(name) for name in names}
    limits = {
        name: limit if setup.streams(store) else min(limit, most_held or limit)
        for name, store in stores.items()
    }
    if criterion == "identified" or not all(map(setup.streams, stores.values())):
        replace(setup, dim=max(dims)).require_room(min(limit, 8 * max(dims) ** 2))
    rows = []
    for dim in dims:
        own = replace(setup, dim=dim)
        found = _search(stores, criterion, limits, own, lambda share: advance(share / len(dims)))
        for name, store in stores.items():
            beyond = math.isinf(found[name])
            predicted = store.capacity(dim, similarity=setup.similarity)
            rows.append(
                {
                    "store": name,
                    **own.columns(),
                    "capacity": math.nan if beyond else found[name],
                    "more_than": limits[name] if beyond else math.nan,
                    "capacity_predicted": predicted if criterion == "isr" else math.nan,
                }
            )
    results = Results("capacity", pd.DataFrame(rows), summary={"criterion": criterion})
    if criterion == "isr":
        results.notes.extend(no_isr_note(name) for name in stores if math.isnan(found[name]))
    return results


def _search(
    stores: dict[str, Store],
    criterion: Criterion,
    limits: dict[str, int],
    setup: Setup,
    advance: Advance,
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
            repeats = _repeats(setup.trials, count)
            scores = _scores([stores[name] for name in holding], count, criterion, setup, repeats)
            for name, score in zip(holding, scores, strict=True):
                curves[name].append(score)
                found[name] = crossing(grid[:done], curves[name])
        advance(count / sum(grid))
    for name, curve in curves.items():
        if not math.isfinite(found[name]) or len(curve) == 1:
            continue
        if grid[len(curve) - 1] == setup.dim:
            # The curve may have a pole here, and a line drawn to that would cross at once.
            near = sorted({round(m) for m in np.linspace(setup.dim // 2, setup.dim, 17)})
            again = [_scores([stores[name]], m, criterion, setup, setup.trials)[0] for m in near]
            found[name] = min(crossing([1, *near], [curve[0], *again]), setup.dim)
        elif criterion == "isr" and curve[-1] < FLAT * curve[-2]:
            near = grid[max(1, len(curve) - 3) : len(curve) + 1]
            again = [
                _scores([stores[name]], m, "isr", setup, _repeats(20 * setup.trials, m))[0]
                for m in near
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
        _, pooled = isr_curves(stores, [count], replace(setup, trials=trials))
        return pooled[:, 0].tolist()
    right = torch.zeros(len(stores))
    for number in range(trials):
        trial = random_trial(setup, number, count)
        targets = trial.questions(count)
        queries = setup.ask(number, trial.keys[targets])
        for index, store in enumerate(stores):
            likeness = store.recall(queries, trial.keys, trial.values) @ trial.values.T
            # NumPy's argmax is several times quicker.
            right[index] += (likeness.cpu().numpy().argmax(-1) == targets.numpy()).mean()
    return (right / trials).tolist()
