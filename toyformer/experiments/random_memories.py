"""The post's experiment: random unit keys and values, of which some keys are asked for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import Tensor

from toyformer.devices import choose_device
from toyformer.evaluation.isr import isr, median, pooled_isr, split_recall
from toyformer.glyphs import GlyphSet, glyphs_if_chosen
from toyformer.limits import MAX_MEMORIES, require_memory
from toyformer.memories.grids import fitted
from toyformer.memories.keys import RealKeys
from toyformer.memories.scenarios import make_scenario
from toyformer.randomness import generator, many_unit_vectors, noisy_queries, seed_for
from toyformer.settings import GlyphSource, Sampling
from toyformer.stores import GatedStore, Store, name_of

NUMBERS_IN_A_BLOCK = 2**18

T = TypeVar("T")
R = TypeVar("R")
Advance = Callable[[float], None]
Reading = tuple[float, float, float]
"""Of one trial: the median ISR, and the summed squares of interference and of signal."""


@dataclass(frozen=True)
class Setup:
    """How memories and queries are drawn."""

    dim: int
    queries: int
    similarity: float = 1.0
    seed: int = 0
    device: str = "cpu"
    glyphs: GlyphSet | None = None
    """If given, the values are these, centred and of unit length, instead of random vectors."""
    keys: RealKeys | None = None
    """If given, the keys are drawn from these instead."""
    scenario: str = "all"

    @classmethod
    def of(
        cls,
        flags: Sampling,
        dim: int,
        queries: int,
        keys: RealKeys | None = None,
        scenario: str = "all",
    ) -> Self:
        """What a demo's flags ask for. The values are glyphs only if a glyph flag is given."""
        source = GlyphSource(**flags.model_dump(include=set(GlyphSource.model_fields)))
        device, glyphs = choose_device(flags.device), glyphs_if_chosen(source)
        return cls(dim, queries, flags.similarity, flags.seed, device, glyphs, keys, scenario)

    def draw(self, trial: int, start: int, end: int) -> tuple[Tensor, Tensor]:
        """Keys and values number `start` to `end`, the same whenever they are asked for."""
        seed = seed_for("memories", self.seed, trial, start)
        keys, values = many_unit_vectors(seed, 2, end - start, self.dim).to(self.device)
        if self.keys is not None:
            keys = self.keys.draw(self.seed, trial, start, end).to(self.device)
        return keys, values if self.glyphs is None else self.glyph_values(trial, start, end)

    def glyph_values(self, trial: int, start: int, end: int) -> Tensor:
        """Number `start` to `end` of the glyphs, in this trial's order."""
        assert self.glyphs is not None
        order = torch.randperm(len(self.glyphs), generator=generator("order", self.seed, trial))
        return self.glyphs.directions[order[start:end]].to(self.device)

    def grid(self, asked: Sequence[int] | None, first: int, last: int) -> list[int]:
        """The numbers of memories that were asked for, or doublings, while glyphs and keys last."""
        supplies = {"glyphs": self.glyphs, "keys": self.keys}
        sizes = [(len(supply), kind) for kind, supply in supplies.items() if supply is not None]
        return fitted(asked, first, last, *min(sizes, default=(MAX_MEMORIES, "memories")))

    def ask(self, trial: int, keys: Tensor) -> Tensor:
        """Queries aimed at these keys."""
        return noisy_queries(generator("queries", self.seed, trial), keys, self.similarity)

    def streams(self, store: Store) -> bool:
        """Whether the memories can be added up as they are drawn, and need never all be held."""
        return store.sums_over_memories and self.scenario == "all"

    def require_room(self, memories: int) -> None:
        """Refuse to hold more memories at once than fit."""
        require_memory(
            memories * (10 * self.dim + 4 * self.queries),
            f"holding {memories:,} memories of dimension {self.dim}",
            "use fewer --memories (in demo capacity, a lower --limit), or only stores that can "
            "take them a few at a time, such as outer, relu2 and softmax",
        )


def spread(count: int, most: int) -> Tensor:
    """At most so many of `count` positions, evenly over all ages, for the stores that forget."""
    chosen = min(most, count)
    return (2 * torch.arange(chosen) + 1) * count // (2 * chosen)


def isr_curves(
    stores: Sequence[Store],
    memories: Sequence[int],
    setup: Setup,
    trials: int,
    advance: Advance = lambda share: None,
    pooled: bool = False,
) -> Tensor:
    """ISR as (stores, memories). The post's median over queries, averaged over trials.

    With `pooled`, it is what the formulas predict: the root mean square of all the interference
    over that of all the signals. `advance` is told each share of the work as it is done.
    """
    streamed = [index for index, store in enumerate(stores) if setup.streams(store)]
    held = [index for index in range(len(stores)) if index not in streamed]
    if held:
        setup.require_room(max(memories))
    sums = torch.zeros(len(stores), len(memories), 3, dtype=torch.float64)
    for trial in range(trials):
        for indices, measure in [(streamed, _streamed_trial), (held, _held_trial)]:
            if indices:
                share = len(indices) / len(stores) / trials
                chosen = [stores[index] for index in indices]
                found = measure(chosen, memories, setup, trial, _scaled(advance, share))
                sums[indices] += torch.tensor(found, dtype=torch.float64)
    medians, noise, signal = sums.unbind(-1)
    return pooled_isr(noise, signal) if pooled else medians / trials


def _reading(weight: Tensor, interference: Tensor, wanted: Tensor) -> Reading:
    noise, signal = (float(x.cpu().double().square().sum()) for x in (interference, weight))
    return median(isr(weight, interference, wanted)), noise, signal


def _scaled(advance: Advance, share: float) -> Advance:
    return lambda done: advance(done * share)


def recall_spread(
    store: Store, keys: Tensor, values: Tensor, setup: Setup, trial: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For some of the scenario's questions: the target's weight, the interference, the value."""
    random = generator("scenario", setup.seed, trial)
    keys, asked = make_scenario(setup.scenario).arranged(keys.cpu(), random)
    keys, targets = keys.to(setup.device), asked[spread(len(asked), setup.queries)].to(setup.device)
    parts = split_recall(store, setup.ask(trial, keys[targets]), keys, values, targets)
    return *parts, values[targets]


def _held_trial(
    stores: Sequence[Store], memories: Sequence[int], setup: Setup, trial: int, advance: Advance
) -> list[list[Reading]]:
    keys, values = setup.draw(trial, 0, max(memories))
    curves: list[list[Reading]] = [[] for _ in stores]
    for (store, curve), count in itertools.product(zip(stores, curves, strict=True), memories):
        curve.append(_reading(*recall_spread(store, keys[:count], values[:count], setup, trial)))
        advance(count / sum(memories) / len(stores))
    return curves


def _streamed_trial(
    stores: Sequence[Store], memories: Sequence[int], setup: Setup, trial: int, advance: Advance
) -> list[list[Reading]]:
    """Draw each block of memories once, add it to every running sum, and read off each M passed.

    The first memories are the ones asked for, since these stores do not care about order.
    """
    asked = min(setup.queries, max(memories))
    own_keys, own_values = setup.draw(trial, 0, asked)
    queries = setup.ask(trial, own_keys)

    # A β rule is another gate at each M. Equal gates share one sum, kept until their last M.
    settings = {(i, m): store.at(setup.dim, m) for i, store in enumerate(stores) for m in memories}
    names = {setting: name_of(gate) for setting, gate in settings.items()}
    gates = {names[setting]: gate for setting, gate in settings.items()}
    last = {name: m for (_, m), name in sorted(names.items(), key=lambda item: item[0][1])}
    own_similarity = (queries * own_keys).sum(-1, keepdim=True).cpu().double()
    signals = {name: _gate(gate, own_similarity) for name, gate in gates.items()}
    extreme = {name for name, signal in signals.items() if not 1e-15 < signal.abs().max() < 1e15}

    def interference(block: tuple[int, int]) -> dict[str, Tensor]:
        start, end = block
        own = own_keys[start:end], own_values[start:end]
        keys, values = own if end <= asked else setup.draw(trial, start, end)
        similarity, sums = queries @ keys.T, {}
        for name in (name for name in gates if last[name] >= end):
            weights = _gate(
                gates[name], similarity.cpu().double() if name in extreme else similarity
            )
            if end <= asked:
                weights[start:end].fill_diagonal_(0)
            sums[name] = (weights @ values.to(weights)).cpu()
        return sums

    step = max(256, NUMBERS_IN_A_BLOCK // max(asked, setup.dim))
    edges = sorted({0, asked, *memories, *range(0, max(memories), step)})
    blocks = list(itertools.pairwise(edges))
    totals = {name: torch.zeros(own_values.shape, dtype=torch.float64) for name in gates}
    curves: list[list[Reading]] = [[] for _ in stores]
    every = _in_parallel if setup.device == "cpu" else map  # threads cannot share Apple's MPS
    for (start, end), sums in zip(blocks, every(interference, blocks), strict=True):
        for name, part in sums.items():
            totals[name] += part
        for index in range(len(stores) if end in memories else 0):
            name = names[index, end]
            stored = signals[name][:end], totals[name][:end], own_values[:end].cpu()
            curves[index].append(_reading(*stored))
        advance((end - start) / max(memories))
    return curves


def _gate(store: Store, similarity: Tensor) -> Tensor:
    assert isinstance(store, GatedStore)
    return store.gate_in_place(similarity.clone())


def _in_parallel(work: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """Random numbers are drawn on one thread, so give each core whole jobs, in bounded rounds."""
    threads = torch.get_num_threads()
    if threads == 1 or len(jobs) < 2 * threads:
        yield from map(work, jobs)
        return
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for first in range(0, len(jobs), 32 * threads):
                yield from pool.map(work, jobs[first : first + 32 * threads])
    finally:
        torch.set_num_threads(threads)
