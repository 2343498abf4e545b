"""Write, ask, measure: the one experiment that every demo repeats."""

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
        self.written = functools.lru_cache(1)(self._written)  # every store is given the same

    def _written(self, count: int) -> tuple[Tensor, Tensor, Indices]:
        """The keys and values as the scenario writes them, and the places that it asks for."""
        random = generator("scenario", self.setup.seed, self.number)
        scenario = make_scenario(self.setup.scenario)
        keys, asked = scenario.arranged(self.keys[:count].cpu(), random)
        return keys.to(self.keys), self.values[:count], asked

    def questions(self, count: int) -> Indices:
        """The numbers of some of the scenario's questions: evenly over all ages, for fairness."""
        _, _, asked = self.written(count)
        chosen = min(self.setup.queries, len(asked))
        return (2 * torch.arange(chosen) + 1) * len(asked) // (2 * chosen)

    def queries(self, questions: Indices, own_keys: Tensor) -> Tensor:
        return self.setup.ask(self.number, own_keys)

    def recall(self, store: Store, count: int, questions: Indices) -> Recall:
        """Write `count` memories, and put these of the scenario's questions."""
        keys, values, asked = self.written(count)
        require_questions(len(questions), asked, self.setup.scenario)
        targets = asked[questions].to(keys.device)
        return split_recall(store, self.queries(questions, keys[targets]), keys, values, targets)


def random_trial(setup: Setup, number: int, count: int) -> Trial:
    """The post's experiment, with unit keys and values."""
    setup.require_room(count)
    return Trial(setup, number, *setup.draw(number, 0, count))
