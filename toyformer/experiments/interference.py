"""ISR against the number of memories, measured and predicted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from toyformer.evaluation.isr import pooled_isr, split_recall, squares
from toyformer.experiments.forgetting import default_ages
from toyformer.experiments.predicted import predictions, record_choices
from toyformer.experiments.random_memories import Advance, Setup, isr_curves
from toyformer.memories.scenarios import make_scenario
from toyformer.results import Results
from toyformer.stores import make_store
from toyformer.stores.least_squares import LeastSquares


def measure_interference(
    names: Sequence[str],
    memories: Sequence[int] | None,
    setup: Setup,
    trials: int,
    advance: Advance = lambda share: None,
) -> Results:
    """A curve for each store. By default M doubles to 16,384, with a closer look near M = d."""
    stores = [make_store(name) for name in names]
    grid = setup.grid(memories, 4 if setup.keys else 16, 2**14)
    curves = isr_curves(stores, grid, setup, trials, advance)
    measured = {
        (name, count): float(curves[row, column])
        for row, name in enumerate(names)
        for column, count in enumerate(grid)
    }
    for name, store in zip(names, stores, strict=True):
        if isinstance(store, LeastSquares) and not (memories or store.forgets):
            close = [m for m in _around(setup.dim) if m not in grid and m < grid[-1]]
            curve = isr_curves([store], close, setup, trials)[0].tolist() if close else []
            measured |= {(name, m): float(ratio) for m, ratio in zip(close, curve, strict=True)}

    scenario = make_scenario(setup.scenario)
    rows = [
        {
            "store": name,
            "memories": count,
            "dim": setup.dim,
            "similarity": setup.similarity,
            "seed": setup.seed,
            "isr": measured[name, count],
        }
        | predictions(store, count, setup.dim, setup.keys, scenario, similarity=setup.similarity)
        for name, store in zip(names, stores, strict=True)
        for count in sorted(m for other, m in measured if other == name)
    ]
    results = Results("interference", pd.DataFrame(rows))
    record_choices(results, setup.scenario, setup.keys)
    return results


def _around(dim: int) -> list[int]:
    near = [dim + offset for offset in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
    return sorted({m for m in (*near, *(dim * n // 4 for n in (3, 5, 6, 7))) if m > 1})


def add_ages(results: Results, setup: Setup, trials: int) -> None:
    """Where a store forgets, add ISR against a memory's age, among at most 8d memories."""
    count = min(int(results.table["memories"].max()), 8 * setup.dim)
    ages = default_ages(count)
    targets = (count - 1 - torch.tensor(ages)).to(setup.device)
    for name in results.table["store"].unique():
        if not (store := make_store(name)).forgets:
            continue
        sums = torch.zeros(2, len(ages), dtype=torch.float64)
        for trial in range(trials):
            keys, values = setup.draw(trial, 0, count)
            parts = split_recall(store, setup.ask(trial, keys[targets]), keys, values, targets)
            sums += squares(*parts, values[targets])
        results.pictures[f"age/{name}"] = np.stack([ages, pooled_isr(*sums).tolist()])
        results.summary["aged_among"] = count
