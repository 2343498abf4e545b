"""Every memory's weight in one recall."""

import torch

from toyformer.errors import InputError
from toyformer.evaluation.isr import LOST_ISR, Recall
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results
from toyformer.stores.runtime.recall_weights import is_weighted_sum, recall_weights

MOST_BARS = 2**16


def measure_weights(setup: Setup) -> Results:
    """The weights in the recall of one memory, its own first.

    Adding memories leaves the earlier keys as they were.
    """
    grid = setup.grid(32, 256)
    most = grid[-1]
    if most > MOST_BARS:
        raise InputError(f"{most:,} memories are too many bars: at most {MOST_BARS:,}")
    setup.require_room(most)
    keys, values = setup.draw(0, 0, most)
    query = setup.ask(0, keys[:1])
    rows = []
    pictures = {}
    for name, store in setup.each_store().items():
        for count in setup.memories or sorted({grid[0], most}):
            # The target is written half-way, where it is drawn: to some stores, the order matters.
            written = keys[:count].roll(count // 2, 0)
            weights = values.new_full((1, count), torch.nan)
            if is_weighted_sum(store, setup.dim, values.shape[-1], keys):
                weights = recall_weights(store, query, written, False, {}).roll(-(count // 2), 1)
            isr = Recall(weights[:, :1], weights[:, 1:] @ values[1:count], values[:1]).median_isr()
            # A lost target has no weight to speak of, so the heaviest sets the scale.
            unit = weights[0, 0] if isr < LOST_ISR else weights.abs().max()
            relative = (weights[0] / unit).nan_to_num(0)
            pictures[f"weights/{count}/{name}"] = relative.to("cpu", torch.float32).numpy()
            rows.append(setup.row(name, count, isr, age=(count - 1) // 2))
    results = setup.results("weights", rows)
    results.pictures |= pictures
    return results
