"""ISR against the number of memories, measured and predicted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from toyformer.evaluation.isr import isr
from toyformer.experiments.random_memories import Advance, Setup, isr_curves, recall_spread
from toyformer.results import Results
from toyformer.stores import make_store
from toyformer.stores.delta import Delta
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
    grid = setup.grid(memories, 16, 2**14)
    curves = isr_curves(stores, grid, setup, trials, advance)
    measured = {
        (name, count): float(curves[row, column])
        for row, name in enumerate(names)
        for column, count in enumerate(grid)
    }
    for name, store in zip(names, stores, strict=True):
        if isinstance(store, LeastSquares) and not memories:
            close = [m for m in _around(setup.dim) if m not in grid and m < grid[-1]]
            curve = isr_curves([store], close, setup, trials)[0].tolist() if close else []
            measured |= {(name, m): float(ratio) for m, ratio in zip(close, curve, strict=True)}

    rows = [
        {
            "store": name,
            "memories": count,
            "dim": setup.dim,
            "similarity": setup.similarity,
            "seed": setup.seed,
            "isr": measured[name, count],
            "isr_predicted": store.predicted_isr(count, setup.dim, similarity=setup.similarity),
        }
        for name, store in zip(names, stores, strict=True)
        for count in sorted(m for other, m in measured if other == name)
    ]
    return Results("interference", pd.DataFrame(rows))


def _around(dim: int) -> list[int]:
    near = [dim + offset for offset in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
    return sorted({m for m in (*near, *(dim * n // 4 for n in (3, 5, 6, 7))) if m > 1})


def add_ages(results: Results, setup: Setup, trials: int) -> None:
    """Where a store forgets, add ISR against a memory's age, among at most 8d memories."""
    for name, rows in results.table.groupby("store", sort=False):
        store = make_store(str(name))
        if not isinstance(store, Delta):
            continue
        count = min(int(rows["memories"].max()), 8 * setup.dim)
        every = replace(setup, queries=512)
        ratios = [
            isr(*recall_spread(store, *every.draw(t, 0, count), every, t)) for t in range(trials)
        ]
        ages = count - 1 - every.spread(count)
        typical = torch.stack(ratios).quantile(0.5, dim=0)
        results.pictures[f"age/{name}"] = np.stack([ages.cpu().numpy(), typical.cpu().numpy()])
        results.summary["aged_among"] = count
