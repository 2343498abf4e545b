"""ISR against the number of memories, measured and predicted."""

from dataclasses import replace

import numpy as np
import torch

from toyformer.evaluation.isr import measure_isr_by_query
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.forgetting import choose_ages
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import sample_angles
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary
from toyformer.stores.least_squares import LeastSquares


def measure_interference(setup: Setup) -> Results[DemoSummary]:
    """Measure each store's ISR curve. By default M doubles to 16,384, more finely near M = d."""
    grid = setup.memory_grid(4 if setup.keys else 16, 2**14)
    fine_grid = [m for m in _counts_near_dim(setup.dim) if m not in grid and m < grid[-1]]
    curves = isr_curves(setup, grid)
    rows = []
    for name, store in setup.make_stores().items():
        curve = dict(zip(grid, curves[name], strict=True))
        if isinstance(store, LeastSquares) and fine_grid and not (setup.memories or store.forgets):
            fine_curve = isr_curves(replace(setup, stores=[name]), fine_grid)[name]
            curve.update(zip(fine_grid, fine_curve, strict=True))
        rows += [setup.row(name, count, isr) for count, isr in sorted(curve.items())]
    return setup.results("interference", rows)


def _counts_near_dim(dim: int) -> list[int]:
    near = [dim + offset for offset in (-8, -4, -2, -1, 0, 1, 2, 4, 8)]
    return sorted({m for m in (*near, *(dim * n // 4 for n in (3, 5, 6, 7))) if m > 1})


def add_ages(results: Results[DemoSummary], setup: Setup) -> None:
    """Add each forgetting store's measured and predicted ISR by age, among up to 8d memories."""
    count = min(results.most_memories, 8 * setup.dim)
    ages = choose_ages(count)
    stores = {name: store for name, store in setup.make_stores().items() if store.forgets}
    positions = count - 1 - torch.tensor(ages)
    for name, angles in sample_angles(setup, stores, count, positions, setup.trials_for(1)).items():
        measured = [isr.value for isr in measure_isr_by_query([angles])]
        predicted = [setup.predicted_isr(name, count, age) for age in ages]
        results.pictures[f"age/{name}"] = np.array([ages, measured, predicted])
        results.summary["aged_among"] = count
