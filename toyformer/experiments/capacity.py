"""How many memories a store holds: double them until recall fails, and then bisect."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, Literal, TypeVar

import pandas as pd
import torch

from toyformer.data.memory_counts import doubling_grid
from toyformer.evaluation.capacity import Capacity, read_capacity
from toyformer.evaluation.isr import ISR
from toyformer.evaluation.metrics import identified_falls_to_half
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import random_trial
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary
from toyformer.stores import make_store
from toyformer.support import console

Criterion = Literal["isr", "identified"]
Point = TypeVar("Point")
MEMORIES_IN_ALL_TRIALS = 2**20
MIN_TRIALS = 5
STEEP = 1.6
"""Doubling M usually multiplies the ISR by 1.41. Where it grows by more than this between two
points, as at a cliff or a pole, interpolation would mislead, and the search bisects."""
FLAT = 1.2
"""Under a β rule the ISR may grow by less than this in a doubling, so that a little noise moves the
crossing a long way. Such a curve is measured again with twenty times the trials."""


def measure_capacity(
    setup: Setup, criterion: Criterion, limit: int, most_held: int | None = None
) -> Results[DemoSummary]:
    """Return a row for each store and dimension. The search never looks at the prediction.

    A capacity beyond `limit` is left empty, with the limit under `more_than`. For a store that
    must hold all its memories at once, the search may end sooner, at `most_held`.
    """
    limit = min(limit, setup.memory_limit()[0])
    stores, largest = setup.make_stores(), max(setup.dims)
    limits = {
        name: limit if setup.can_stream(store) else min(limit, most_held or limit)
        for name, store in stores.items()
    }
    if criterion == "identified" or not all(map(setup.can_stream, stores.values())):
        replace(setup, dim=largest).require_memory_for(min(limit, 8 * largest**2))
    rows = []
    for dim in sorted(setup.dims):
        sub_setup = replace(setup, dim=dim)
        search = _ISRSearch(sub_setup) if criterion == "isr" else _IdentifiedSearch(sub_setup)
        for name, found in search.run(limits).items():
            beyond = found.value == math.inf
            predicted = stores[name].capacity(dim, similarity=setup.similarity)
            rows.append(
                {
                    "store": name,
                    **sub_setup.condition_columns(),
                    "capacity": math.nan if beyond else max(found.value, 0),
                    "capacity_error": found.error,
                    "more_than": limits[name] if beyond else math.nan,
                    "capacity_predicted": predicted if criterion == "isr" else math.nan,
                }
            )
    return Results("capacity", pd.DataFrame(rows), summary=DemoSummary(criterion=criterion))


class _Search(ABC, Generic[Point]):
    """The search for each store's capacity at one key dimension."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def measure(self, setup: Setup, count: int) -> dict[str, Point]:
        """Measure each of the setup's stores among `count` memories."""

    @abstractmethod
    def read_off(self, memories: list[int], curve: list[Point]) -> Capacity:
        """Return the capacity that a curve shows, which is +∞ while the store is not full."""

    @abstractmethod
    def is_steep(self, before: Point, after: Point) -> bool:
        """Return whether two points on either side of the capacity are too far apart."""

    def run(self, limits: dict[str, int]) -> dict[str, Capacity]:
        dim, limit = self.setup.dim, max(limits.values())
        # Least squares changes its behaviour at M = d, so the grid passes through d.
        halvings = [dim >> n for n in range(dim.bit_length())]
        grid = {*halvings, *doubling_grid(dim, limit), *limits.values()}
        curves: dict[str, dict[int, Point]] = {name: {} for name in limits}
        unfilled = list(limits)
        for count in console.progress_bar(f"capacity at d = {dim}", sorted(grid)):
            unfilled = [name for name in unfilled if count <= limits[name]]
            if not unfilled:
                break
            for name, point in self._measure(unfilled, count, self.setup.trials).items():
                curves[name][count] = point
                if self._capacity(curves[name]).value < math.inf:
                    unfilled.remove(name)
        return {name: self.refine(name, curve) for name, curve in curves.items()}

    def refine(self, name: str, curve: dict[int, Point]) -> Capacity:
        """Bisect between the curve's last two points until it is safe to interpolate."""
        if math.isfinite(self._capacity(curve).value):
            *_, low, high = curve
            while high - low > 1 and self.is_steep(curve[low], curve[high]):
                middle = (low + high) // 2
                curve[middle] = self._measure([name], middle, self.setup.trials)[name]
                is_full = self._capacity({middle: curve[middle]}).value < math.inf
                low, high = (low, middle) if is_full else (middle, high)
        return self._capacity(curve)

    def _measure(self, names: list[str], count: int, trials: int) -> dict[str, Point]:
        # Many memories average out by themselves, and need fewer trials.
        trials = min(trials, max(MIN_TRIALS, MEMORIES_IN_ALL_TRIALS // count))
        return self.measure(replace(self.setup, stores=tuple(names), trials=trials), count)

    def _capacity(self, curve: dict[int, Point]) -> Capacity:
        return self.read_off(sorted(curve), [curve[count] for count in sorted(curve)])


class _ISRSearch(_Search[ISR]):
    """A store is full when its ISR reaches 1."""

    def measure(self, setup: Setup, count: int) -> dict[str, ISR]:
        return {name: isr for name, (isr,) in isr_curves(setup, [count]).items()}

    def read_off(self, memories: list[int], curve: list[ISR]) -> Capacity:
        return read_capacity(memories, curve)

    def is_steep(self, before: ISR, after: ISR) -> bool:
        return after.value > STEEP * before.value

    def refine(self, name: str, curve: dict[int, ISR]) -> Capacity:
        ratios = [isr.value for isr in curve.values()]
        if not (math.isfinite(self._capacity(curve).value) and ratios[-1] < FLAT * ratios[-2]):
            return super().refine(name, curve)
        near = list(curve)[-3:]
        trials = 20 * self.setup.trials
        again = self._capacity({m: self._measure([name], m, trials)[name] for m in near})
        return again._replace(value=min(max(again.value, near[0]), near[-1]))


class _IdentifiedSearch(_Search[float]):
    """A store is full when only half of its recalls are nearest to the right value."""

    def measure(self, setup: Setup, count: int) -> dict[str, float]:
        return dict(zip(setup.stores, _identified_fractions(setup, count), strict=True))

    def read_off(self, memories: list[int], curve: list[float]) -> Capacity:
        half = identified_falls_to_half(memories, curve)
        return Capacity(-math.inf if math.isnan(half) else half)

    def is_steep(self, before: float, after: float) -> bool:
        return before - after > 0.5


def _identified_fractions(setup: Setup, count: int) -> list[float]:
    """Return for each store the share of recalls that are nearest to the right value."""
    correct = torch.zeros(len(setup.stores))
    for number in range(setup.trials):
        trial = random_trial(setup, number, count)
        targets = trial.sample_questions(count)
        queries = setup.make_queries(number, trial.keys[targets])
        for index, store in enumerate(map(make_store, setup.stores)):
            similarity = store.recall(queries, trial.keys, trial.values) @ trial.values.T
            # NumPy's argmax is several times quicker.
            correct[index] += (similarity.cpu().numpy().argmax(-1) == targets.numpy()).mean()
    return (correct / setup.trials).tolist()
