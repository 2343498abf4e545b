"""The experiment that every demo repeats: write memories, query them and measure the recall."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import Indices
from toyformer.data.scenarios import make_scenario, require_questions
from toyformer.evaluation.isr import Recall, split_recall
from toyformer.experiments.setup import Setup
from toyformer.stores import Store
from toyformer.support.randomness import generator


@dataclass
class Trial:
    """One draw of memories, of which the first `count` are written for each recall."""

    setup: Setup
    number: int
    keys: Tensor
    values: Tensor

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
        sample_size = min(self.setup.queries, len(queried))
        return (2 * torch.arange(sample_size) + 1) * len(queried) // (2 * sample_size)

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
