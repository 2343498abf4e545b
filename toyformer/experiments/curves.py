"""ISR against the number of memories: the post's experiment, with random keys and values."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from toyformer.evaluation.isr import Recall, pooled_isr
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import random_trial
from toyformer.stores import Store, make_store, name_of
from toyformer.stores.kernels.blocks import split_range
from toyformer.stores.runtime.dispatch import gate_in_place
from toyformer.support import console
from toyformer.support.devices import torch_threads

NUMBERS_IN_A_BLOCK = 2**18

T = TypeVar("T")
R = TypeVar("R")
Readings = Iterator[tuple[int, int, Recall]]
"""A store's place in the list, a number of memories, and what the store recalls among them."""


def isr_curves(setup: Setup, memories: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Two kinds of ISR, each as (stores, memories).

    The first is the post's: the median over queries, averaged over trials. The second is what the
    formulas predict: the root mean square of all the interference over that of all the signals.
    """
    stores = dict(enumerate(map(make_store, setup.stores)))
    streamed = {row: store for row, store in stores.items() if setup.can_stream(store)}
    held = {row: store for row, store in stores.items() if row not in streamed}
    medians = torch.zeros(len(stores), len(memories), dtype=torch.float64)
    squares = medians.repeat(2, 1, 1)
    for trial in console.progress_bar("interference", range(setup.trials)):
        for group, measure in [(held, _held_trial), (streamed, _streamed_trial)]:
            for row, count, recall in measure(group, memories, setup, trial) if group else ():
                column = memories.index(count)
                medians[row, column] += recall.median_isr()
                squares[:, row, column] += recall.squares().sum(-1)
    return medians / setup.trials, pooled_isr(squares)


def _held_trial(
    stores: dict[int, Store], memories: Sequence[int], setup: Setup, number: int
) -> Readings:
    trial = random_trial(setup, number, max(memories))
    for count, (index, store) in itertools.product(memories, stores.items()):
        yield index, count, trial.recall(store, count, trial.sample_questions(count))


def _streamed_trial(
    stores: dict[int, Store], memories: Sequence[int], setup: Setup, trial: int
) -> Readings:
    """Draw each block of memories once, add it to every running sum, and read off each M passed.

    The first memories are the ones asked for, since these stores do not care about order.
    """
    asked = min(setup.queries, max(memories))
    target_keys, target_values = setup.draw_memories(trial, 0, asked)
    queries = setup.make_queries(trial, target_keys)

    # A β rule is another gate at each M. Equal gates share one sum, kept until their last M.
    names, gates, last = {}, {}, {}
    for count, index in itertools.product(sorted(memories), stores):
        gate = stores[index].with_defaults_for(setup.dim, count)
        name = names[index, count] = name_of(gate)
        gates[name], last[name] = gate, count
    target_similarity = (queries * target_keys).sum(-1, keepdim=True).cpu().double()
    signals = {name: gate_in_place(gate, target_similarity.clone()) for name, gate in gates.items()}
    extreme = {name for name, signal in signals.items() if not 1e-15 < signal.abs().max() < 1e15}

    def interference(block: tuple[int, int]) -> dict[str, Tensor]:
        start, end = block
        targets = target_keys[start:end], target_values[start:end]
        keys, values = targets if end <= asked else setup.draw_memories(trial, start, end)
        similarity, sums = queries @ keys.T, {}
        for name in gates:
            if last[name] < end:
                continue
            precise = similarity.cpu().double() if name in extreme else similarity
            weights = gate_in_place(gates[name], precise.clone())
            if end <= asked:
                weights[start:end].fill_diagonal_(0)
            sums[name] = (weights @ values.to(weights)).cpu()
        return sums

    step = max(256, NUMBERS_IN_A_BLOCK // max(asked, setup.dim))
    edges = sorted({0, asked, *memories, *range(0, max(memories), step)})
    blocks = list(itertools.pairwise(edges))
    totals = {name: torch.zeros(target_values.shape, dtype=torch.float64) for name in gates}
    map_blocks = _parallel_map if setup.device == "cpu" else map  # threads cannot share Apple's MPS
    for (_, end), sums in zip(blocks, map_blocks(interference, blocks), strict=True):
        for name, part in sums.items():
            totals[name] += part
        for index in stores if end in memories else ():
            name = names[index, end]
            # A copy, since the total goes on growing.
            others = totals[name][:end].clone()
            yield index, end, Recall(signals[name][:end], others, target_values[:end].cpu())


def _parallel_map(work: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """Random numbers are drawn on one thread, so give each core whole jobs, in bounded rounds."""
    threads = torch.get_num_threads()
    if threads == 1 or len(jobs) < 2 * threads:
        yield from map(work, jobs)
        return
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    with torch_threads(1), pool:
        for span in split_range(len(jobs), 32 * threads):
            yield from pool.map(work, jobs[span])
