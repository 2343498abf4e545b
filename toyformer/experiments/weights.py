"""Every memory's weight in one recall."""

from collections.abc import Sequence

import pandas as pd
import torch

from toyformer.errors import InputError
from toyformer.evaluation.isr import MAX_ISR, isr
from toyformer.experiments.predicted import predictions, record_choices
from toyformer.experiments.random_memories import Setup
from toyformer.randomness import growing_unit_vectors
from toyformer.results import Results
from toyformer.stores import make_store

MOST_BARS = 2**16


def measure_weights(names: Sequence[str], asked: Sequence[int] | None, setup: Setup) -> Results:
    """The weights in the recall of one memory, its own first.

    Adding memories leaves the earlier ones as they were.
    """
    grid = setup.grid(asked, 32, 256)
    memories = grid if asked else sorted({grid[0], grid[-1]})
    if max(memories) > MOST_BARS:
        raise InputError(f"{max(memories):,} memories are too many bars: at most {MOST_BARS:,}")
    setup.require_room(max(memories))
    keys, values = (
        growing_unit_vectors(purpose, setup.seed, max(memories), setup.dim).to(setup.device)
        for purpose in ("keys", "values")
    )
    if setup.keys is not None:
        keys = setup.draw(0, 0, max(memories))[0]
    if setup.glyphs is not None:
        values = setup.glyph_values(0, 0, max(memories))
    query = setup.ask(0, keys[:1])
    rows, pictures = [], {}
    for name in names:
        store = make_store(name)
        for count in memories:
            # The target is written half-way, where it is drawn: to some stores, the order matters.
            written = keys[:count].roll(count // 2, 0)
            weights = store.weights(query, written).roll(-(count // 2), 1).to(values.dtype)
            ratio = isr(weights[:, :1], weights[:, 1:] @ values[1:count], values[:1])
            # A target that has left a window has no weight, so the heaviest sets the scale.
            unit = weights[0, 0] if weights[0, 0] else weights.abs().max()
            relative = (weights[0] / unit).nan_to_num(0).clamp(-MAX_ISR, MAX_ISR)
            pictures[f"weights/{count}/{name}"] = relative.to("cpu", torch.float32).numpy()
            rows.append(
                {
                    "store": name,
                    "memories": count,
                    "dim": setup.dim,
                    "similarity": setup.similarity,
                    "seed": setup.seed,
                    "isr": float(ratio),
                }
                | predictions(
                    store,
                    count,
                    setup.dim,
                    setup.keys,
                    age=(count - 1) // 2,
                    similarity=setup.similarity,
                )
            )
    results = Results("weights", pd.DataFrame(rows), pictures)
    record_choices(results, setup.scenario, setup.keys)
    return results
