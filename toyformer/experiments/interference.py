"""ISR against the number of memories, measured and predicted."""

from collections.abc import Sequence

import numpy as np
import torch

from toyformer.evaluation.isr import pooled_isr
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.forgetting import ages_among
from toyformer.experiments.setup import Advance, Setup
from toyformer.experiments.trial import random_trial
from toyformer.results import Results
from toyformer.stores import make_store
from toyformer.stores.least_squares import LeastSquares


def measure_interference(
    names: Sequence[str],
    memories: Sequence[int] | None,
    setup: Setup,
    advance: Advance = lambda share: None,
) -> Results:
    """A curve for each store. By default M doubles to 16,384, with a closer look near M = d."""
    stores = [make_store(name) for name in names]
    grid = setup.grid(memories, 4 if setup.keys else 16, 2**14)
    close = [m for m in _around(setup.dim) if m not in grid and m < grid[-1]]
    medians, _ = isr_curves(stores, grid, setup, advance)
    rows = []
    for name, store, ratios in zip(names, stores, medians.tolist(), strict=True):
        curve = dict(zip(grid, ratios, strict=True))
        if isinstance(store, LeastSquares) and close and not (memories or store.forgets):
            (closer,), _ = isr_curves([store], close, setup)
            curve.update(zip(close, closer.tolist(), strict=True))
        for count, isr in sorted(curve.items()):
            rows.append(setup.row(name, count, isr))
    return setup.results("interference", rows)


def _around(dim: int) -> list[int]:
    near = [dim + offset for offset in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
    return sorted({m for m in (*near, *(dim * n // 4 for n in (3, 5, 6, 7))) if m > 1})


def add_ages(results: Results, setup: Setup) -> None:
    """Where a store forgets, add ISR against a memory's age, among at most 8d memories."""
    count = min(int(results.table["memories"].max()), 8 * setup.dim)
    ages = ages_among(count)
    questions = count - 1 - torch.tensor(ages)
    for name in results.table["store"].unique():
        if (store := make_store(name)).forgets:
            trials = (random_trial(setup, number, count) for number in range(setup.trials))
            squares = [trial.recall(store, count, questions).squares() for trial in trials]
            ratios = pooled_isr(torch.stack(squares).sum(0))
            results.pictures[f"age/{name}"] = np.stack([ages, ratios.tolist()])
            results.summary["aged_among"] = count
