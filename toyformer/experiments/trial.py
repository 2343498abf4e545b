"""The experiment that every demo repeats: write memories, query them and measure the recall."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import Indices
from toyformer.data.scenarios import count_oldest, make_scenario, require_questions
from toyformer.evaluation.isr import (
    ISR,
    Angles,
    Recall,
    concatenate_angles,
    measure_isr,
    split_recall,
)
from toyformer.experiments.setup import Setup
from toyformer.stores import Store
from toyformer.support.randomness import generator

NUMBERS_IN_A_BATCH = 2**21


@dataclass
class Trial:
    """One draw of memories, of which the first `count` are written for each recall."""

    setup: Setup
    number: int
    keys: Tensor
    values: Tensor
    mean_value: Tensor | float = 0.0

    def __post_init__(self) -> None:
        # Every store is given the same.
        self.written_memories = functools.lru_cache(1)(self._arrange_memories)

    def _arrange_memories(self, count: int) -> tuple[Tensor, Tensor, Indices]:
        """Return the keys and values as the scenario writes them, and the positions it queries."""
        rng = generator("scenario", self.setup.seed, self.number)
        scenario = make_scenario(self.setup.scenario)
        keys, queried = scenario.arrange_batch(self.keys[:count].cpu(), rng)
        return keys.to(self.keys), self.values[:count], queried

    def sample_questions(self, count: int) -> Indices:
        """Return the indices of some of the scenario's queries, spread evenly over all ages."""
        _, _, queried = self.written_memories(count)
        return _evenly_spaced(self.setup.queries, len(queried))

    def queries(self, questions: Indices, target_keys: Tensor) -> Tensor:
        return self.setup.make_queries(self.number, target_keys)

    def recall(self, store: Store, count: int, questions: Indices) -> Recall:
        """Write `count` memories, and recall the scenario's queries with these indices."""
        keys, values, queried = self.written_memories(count)
        require_questions(len(questions), queried, self.setup.scenario)
        targets = queried[questions].to(keys.device)
        return split_recall(store, self.queries(questions, keys[targets]), keys, values, targets)


def random_trial(setup: Setup, number: int, count: int) -> Trial:
    """Return a trial with unit keys and values, as in the post's experiment."""
    setup.require_memory_for(count)
    return Trial(setup, number, *setup.draw_memories(number, 0, count))


def _evenly_spaced(at_most: int, among: int) -> Indices:
    size = min(at_most, among)
    return (2 * torch.arange(size) + 1) * among // (2 * size)


def measure_oldest(
    setup: Setup,
    stores: Mapping[str, Store],
    count: int,
    make_trial: Callable[[Setup, int, int], Trial] = random_trial,
) -> dict[str, ISR]:
    """Measure each store's ISR over the oldest of `count` memories."""
    positions = _evenly_spaced(setup.queries, count_oldest(count))
    angles = sample_angles(
        setup, stores, count, positions, setup.trials_for(len(positions)), make_trial
    )
    return {name: measure_isr([sample]) for name, sample in angles.items()}


def sample_angles(
    setup: Setup,
    stores: Mapping[str, Store],
    count: int,
    positions: Indices,
    trials: int,
    make_trial: Callable[[Setup, int, int], Trial] = random_trial,
) -> dict[str, Angles]:
    """Return each store's angles, as (trials, positions), with many trials in each recall."""
    samples: dict[str, list[Angles]] = {name: [] for name in stores}
    targets = positions.to(setup.device)
    # A recurrent store's state counts as `dim` more memories.
    batch_size = max(1, NUMBERS_IN_A_BATCH // ((count + setup.dim) * (256 + 2 * setup.dim)))
    for numbers in torch.arange(trials).split(batch_size) if stores else ():
        batch = [make_trial(setup, number, count) for number in numbers.tolist()]
        queries = torch.stack([trial.queries(positions, trial.keys[targets]) for trial in batch])
        keys = torch.stack([trial.keys for trial in batch])
        values = torch.stack([trial.values for trial in batch])
        for name, store in stores.items():
            recall = split_recall(store, queries, keys, values, targets)
            samples[name].append(recall.angles(batch[0].mean_value))
    return {name: concatenate_angles(parts) for name, parts in samples.items()}
