"""Every memory's weight in one recall, and the sum that those weights make of glyphs."""

import torch

from toyformer.data.glyphs.characters import characters_in
from toyformer.errors import InputError
from toyformer.evaluation.isr import measure_isr, split_recall
from toyformer.evaluation.recall_sum import split_weighted_sum
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results
from toyformer.stores.runtime.recall_weights import is_weighted_sum, recall_weights

MAX_BARS = 2**16


def measure_weights(setup: Setup) -> Results:
    """Measure the weights in the recall of one memory, with the target's weight first.

    Adding memories leaves the earlier keys as they were.
    """
    grid = setup.memory_grid(32, 256)
    max_memories = grid[-1]
    if max_memories > MAX_BARS:
        raise InputError(
            f"the chart has room for {MAX_BARS:,} bars, not {max_memories:,}: use fewer --memories"
        )
    setup.require_memory_for(max_memories)
    keys, values = setup.draw_memories(0, 0, max_memories)
    query = setup.make_queries(0, keys[:1])
    rows = []
    pictures = {}
    for name, store in setup.make_stores().items():
        for count in setup.memories or sorted({grid[0], max_memories}):
            # The target is written half-way, where it is drawn: to some stores, the order matters.
            written_keys = keys[:count].roll(count // 2, 0)
            written_values = values[:count].roll(count // 2, 0)
            position = torch.tensor([count // 2], device=keys.device)
            recall = split_recall(store, query, written_keys, written_values, position)
            if is_weighted_sum(store, setup.dim, values.shape[-1], keys):
                weights = recall_weights(store, query, written_keys, False, {})[0]
                weights = weights.roll(-(count // 2))
                # A lost target has no weight to speak of, so the heaviest sets the scale.
                scale = weights.abs().max() if recall.is_lost() else weights[0]
                relative = (weights / scale).nan_to_num(0)
                pictures[f"weights/{count}/{name}"] = relative.to("cpu", torch.float32).numpy()
            isr = measure_isr([recall.angles()])
            rows.append(setup.row(name, count, isr, age=(count - 1) // 2))
    results = setup.results("weights", rows)
    results.pictures |= pictures
    for name in setup.stores:
        if not any(key.endswith(f"/{name}") for key in pictures):
            results.add_notes(
                f"{name} has no weights to plot, because its recall is not a weighted sum of the "
                "values."
            )
    return results


def add_glyph_sums(results: Results, setup: Setup) -> None:
    """Apply the weights of `measure_weights` to glyphs, with the setup's character as the target.

    The weights do not depend on the values, so each sum is what the store would recall had it been
    given these glyphs. If there are more memories than glyphs, the other glyphs repeat.
    """
    glyphs, char = setup.glyphs_and_text()
    if (length := len(characters_in(char))) != 1:
        raise InputError(f"a recall shows a single character, but {char!r} has {length}")
    target, order = glyphs.rows(char), setup.glyph_order(0)
    others = order[order != target] if len(order) > 1 else order
    rows = torch.cat([target, others[torch.arange(results.most_memories - 1) % len(others)]])
    centred = glyphs.pixels[rows] - glyphs.mean
    for name, count in zip(results.table["store"], results.table["memories"], strict=True):
        if (weights := results.pictures.get(f"weights/{count}/{name}")) is not None:
            results.pictures[f"sum/{count}/{name}"] = split_weighted_sum(
                torch.from_numpy(weights), centred[:count], torch.arange(count) == 0, glyphs.mean
            )
    results.summary["text"] = char
