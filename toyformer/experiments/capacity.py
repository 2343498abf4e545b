"""How many memories a store holds: double them until recall fails."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch

from toyformer.data.memory_counts import doubling_grid
from toyformer.evaluation import metrics
from toyformer.evaluation.isr import no_isr_note
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import random_trial
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary
from toyformer.stores import make_store
from toyformer.support import console

Criterion = Literal["isr", "identified"]
MEMORIES_IN_ALL_TRIALS = 2**20
MIN_TRIALS = 5
FLAT = 1.2
"""Doubling M usually raises ISR by 1.41. Under a β rule it may barely rise, so that a little noise
moves the crossing a long way; such a curve is measured again with twenty times the trials."""


def measure_capacity(
    setup: Setup, criterion: Criterion, limit: int, most_held: int | None = None
) -> Results[DemoSummary]:
    """A row for each store and dimension. The search never looks at the prediction.

    A capacity beyond `limit` is left empty, with the limit under `more_than`. For a store that
    must hold all its memories at once, the search may end sooner, at `most_held`.
    """
    limit = min(limit, setup.memory_limit()[0])
    stores, largest = setup.make_stores(), max(setup.dims)
    limits = {
        name: limit if setup.can_stream(store) else min(limit, most_held or limit)
        for name, store in stores.items()
    }
    if criterion == "identified" or not all(map(setup.can_stream, stores.values())):
        replace(setup, dim=largest).require_memory_for(min(limit, 8 * largest**2))
    rows = []
    for dim in sorted(setup.dims):
        sub_setup = replace(setup, dim=dim)
        capacities = _search_capacities(sub_setup, criterion, limits)
        for name, found in capacities.items():
            beyond = math.isinf(found)
            predicted = stores[name].capacity(dim, similarity=setup.similarity)
            rows.append(
                {
                    "store": name,
                    **sub_setup.condition_columns(),
                    "capacity": math.nan if beyond else found,
                    "more_than": limits[name] if beyond else math.nan,
                    "capacity_predicted": predicted if criterion == "isr" else math.nan,
                }
            )
    results = Results("capacity", pd.DataFrame(rows), summary=DemoSummary(criterion=criterion))
    if criterion == "isr":
        results.add_notes(*(no_isr_note(name) for name in stores if math.isnan(capacities[name])))
    return results


def _search_capacities(
    setup: Setup, criterion: Criterion, limits: dict[str, int]
) -> dict[str, float]:
    crossing = metrics.isr_reaches_one if criterion == "isr" else metrics.identified_falls_to_half
    limit = max(limits.values())
    dim = setup.dim
    # Least squares changes its ways at M = d, so the grid passes through d.
    below = [dim >> n for n in range(dim.bit_length())]
    grid = sorted(m for m in {*below, *doubling_grid(dim, limit), *limits.values()} if m <= limit)

    def scores(names: list[str], count: int, trials: int) -> list[float]:
        # Many memories average out by themselves, and need fewer trials.
        max_trials = max(MIN_TRIALS, MEMORIES_IN_ALL_TRIALS // count)
        sub_setup = replace(setup, stores=names, trials=min(trials, max_trials))
        if criterion == "identified":
            return _identified_fractions(sub_setup, count)
        _, pooled = isr_curves(sub_setup, [count])
        return pooled[:, 0].tolist()

    curves: dict[str, list[float]] = {name: [] for name in limits}
    found = dict.fromkeys(limits, math.inf)
    for count in console.progress_bar(f"capacity at d = {dim}", grid):
        unfilled = [name for name in limits if math.isinf(found[name]) and count <= limits[name]]
        if not unfilled:
            break
        for name, score in zip(unfilled, scores(unfilled, count, setup.trials), strict=True):
            curves[name].append(score)
            found[name] = crossing(grid, curves[name])

    for name, curve in curves.items():
        if not math.isfinite(found[name]) or len(curve) == 1:
            continue
        if grid[len(curve) - 1] == dim:
            # The curve may have a pole here, and a line drawn to that would cross at once.
            near = sorted({round(m) for m in np.linspace(dim // 2, dim, 17)})
            refined = [scores([name], m, setup.trials)[0] for m in near]
            found[name] = min(crossing([1, *near], [curve[0], *refined]), dim)
        elif criterion == "isr" and curve[-1] < FLAT * curve[-2]:
            near = grid[max(1, len(curve) - 3) : len(curve) + 1]
            refined = [scores([name], m, 20 * setup.trials)[0] for m in near]
            found[name] = min(crossing(near, refined), near[-1])
    return found


def _identified_fractions(setup: Setup, count: int) -> list[float]:
    """For each store, the share of recalls that are nearest to the right value."""
    correct = torch.zeros(len(setup.stores))
    for number in range(setup.trials):
        trial = random_trial(setup, number, count)
        targets = trial.sample_questions(count)
        queries = setup.make_queries(number, trial.keys[targets])
        for index, store in enumerate(map(make_store, setup.stores)):
            similarity = store.recall(queries, trial.keys, trial.values) @ trial.values.T
            # NumPy's argmax is several times quicker.
            correct[index] += (similarity.cpu().numpy().argmax(-1) == targets.numpy()).mean()
    return (correct / setup.trials).tolist()
