"""The conditions of a demo's experiment, and the rows of results that record them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import pandas as pd
import torch
from torch import Tensor

from toyformer.data.glyphs import GlyphSet
from toyformer.data.keys import RealKeys, sampled_cosines
from toyformer.data.memory_counts import choose_memory_counts
from toyformer.data.scenarios import make_scenario
from toyformer.evaluation.isr import ISR
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary
from toyformer.stores import Store, make_store, theory
from toyformer.stores.runtime.introspection import may_depend_on_order, sums_over_memories
from toyformer.stores.theory.setting import Setting
from toyformer.support.limits import MAX_MEMORIES, require_memory
from toyformer.support.randomness import fast_unit_vectors, generator, noisy_queries, seed_for

Cue = Literal["key", "masked", "noisy"]
COSINE_BINS = 500
"""The histogram of the cosines between real keys has this many bins, from −1 to 1."""


@dataclass(frozen=True)
class Setup:
    """What is measured, and how memories and queries are drawn. The fields are the demos' flags."""

    stores: Sequence[str] = ()
    memories: Sequence[int] = ()
    """These are the requested numbers of memories. If empty, each experiment uses its default."""
    ages: Sequence[int] = ()
    char: str | None = None
    dims: Sequence[int] = ()
    dim: int = 64
    similarity: float = 1.0
    trials: int = 1
    min_recalls: int = 0
    """A point that asks for few memories takes more trials, until it has this many recalls."""
    queries: int = 64
    seed: int = 0
    device: str = "cpu"
    scenario: str = "all"
    glyphs: GlyphSet | None = None
    """The values are made from these glyphs. Without any, they are random vectors."""
    keys: RealKeys | None = None
    """The keys are drawn from this table. Without one, they are random vectors."""
    cue: Cue = "key"
    """With any cue but `key`, a glyph is its own key, and a damaged copy is the query."""
    damage: float | None = None
    centre: bool = True

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> Self:
        """Build a setup from those of a demo's flags that are its fields and are not None."""
        given = {name: flags.get(name) for name in cls.__dataclass_fields__}
        setup = cls(**{name: value for name, value in given.items() if value is not None})
        # A glyph that is its own key has a dimension for each pixel.
        return setup if setup.cue == "key" else replace(setup, dim=flags["glyphs"].size ** 2)

    def make_stores(self) -> dict[str, Store]:
        return {name: make_store(name) for name in self.stores}

    def glyphs_and_text(self) -> tuple[GlyphSet, str]:
        """Return the glyphs and the text to picture, in an experiment that has glyphs."""
        assert self.glyphs is not None
        return self.glyphs, self.glyphs.showcase() if self.char is None else self.char

    def memory_limit(self) -> tuple[int, str]:
        """Return the most memories that can be stored, and the name of what limits them."""
        sources = {"glyphs": self.glyphs, "keys": self.keys}
        sizes = [(len(source), kind) for kind, source in sources.items() if source is not None]
        return min(sizes, default=(MAX_MEMORIES, "memories"))

    def memory_grid(self, first: int, last: int) -> list[int]:
        """Return the requested numbers of memories, or else doublings up to what is available."""
        return choose_memory_counts(self.memories, first, last, *self.memory_limit())

    def draw_memories(self, trial: int, start: int, end: int) -> tuple[Tensor, Tensor]:
        """Return unit keys and values `start` to `end`, which are the same on every call."""
        seed = seed_for("memories", self.seed, trial, start)
        keys, values = fast_unit_vectors(seed, 2, end - start, self.dim)
        if self.keys is not None:
            keys = self.keys.draw(self.seed, trial, start, end)
        if self.glyphs is not None:
            values = self.glyphs.directions[self.glyph_order(trial)[start:end]]
        return keys.to(self.device), values.to(self.device)

    def glyph_order(self, trial: int) -> Tensor:
        """Return the rows of all the glyphs, shuffled for this trial."""
        return torch.randperm(
            len(self.glyphs or ()), generator=generator("order", self.seed, trial)
        )

    def make_queries(self, trial: int, keys: Tensor) -> Tensor:
        """Return a query for each key, at the setup's similarity to it."""
        return noisy_queries(generator("queries", self.seed, trial), keys, self.similarity)

    def trials_for(self, recalls_per_trial: int) -> int:
        """Return the number of trials for a point at which each trial makes this many recalls."""
        return max(self.trials, math.ceil(self.min_recalls / recalls_per_trial))

    def asks_for_oldest(self, store: Store) -> bool:
        """Return whether the store's ISR needs queries of its own, for the oldest memories."""
        return self.scenario == "all" and may_depend_on_order(store)

    def can_stream(self, store: Store) -> bool:
        """Return whether the store can sum memories as they are drawn, without holding them all."""
        return sums_over_memories(store) and self.scenario == "all"

    def require_memory_for(self, memories: int) -> None:
        """Raise an error if this many memories do not fit in RAM at once."""
        require_memory(
            memories * (10 * self.dim + 4 * self.queries),
            f"holding {memories:,} memories of dimension {self.dim}",
            "use fewer --memories (in demo capacity, a lower --limit), or only stores that can "
            "take them a few at a time, such as outer, relu2 and softmax",
        )

    def condition_columns(self) -> dict[str, Any]:
        """Return the conditions that every row of results records."""
        return {"dim": self.dim, "similarity": self.similarity, "seed": self.seed}

    def row(self, name: str, memories: int, isr: ISR, age: int | None = None) -> dict[str, Any]:
        """Return a row of results: the store, the conditions, and the ISR with its prediction."""
        row = {"store": name, "memories": memories, **self.condition_columns(), **isr.columns()}
        row["isr_predicted"] = self.predicted_isr(name, memories, age)
        if self.keys is not None:
            row["isr_random"] = replace(self, keys=None).predicted_isr(name, memories, age)
        return row

    def predicted_isr(self, name: str, memories: int, age: float | None = None) -> float:
        """Predict the median ISR at this age or, by default, over the scenario's queries."""
        age = make_scenario(self.scenario).median_age(memories) if age is None else age
        if age is None or self.cue != "key":  # Glyphs as keys are far from random.
            return math.nan
        mean_share = 0.0 if self.glyphs is None or self.centre else self.glyphs.mean_share
        store = make_store(name)
        options: dict[str, Any] = {"similarity": self.similarity, "mean_share": mean_share}
        if self.keys is None:  # A user's store may bring a formula of its own.
            return store.predicted_isr(memories, self.dim, age=age, median=True, **options)
        cosines = sampled_cosines(self.keys, self.similarity)
        setting = Setting(memories, self.dim, age=age, median=True, sample=cosines, **options)
        return theory.isr(store, setting)

    def results(self, kind: str, rows: Iterable[dict[Any, Any]]) -> Results[DemoSummary]:
        """Wrap rows as results, recording the scenario and keys unless they are the defaults."""
        table = pd.DataFrame(rows)
        results = Results[DemoSummary](kind, table)
        if self.scenario != "all":
            results.summary["scenario"] = self.scenario
        if self.keys is not None:
            cosines = sampled_cosines(self.keys, 1.0)
            results.pictures["cosines"] = cosines.histc(COSINE_BINS, -1, 1).numpy()
            results.summary["keys"] = self.keys.record
            results.add_notes(*self.keys.notes)
        return results
