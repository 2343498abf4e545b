"""ISR against the number of memories: the post's experiment, with random keys and values."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from toyformer.evaluation.isr import ISR, Angles, Recall, measure_isr
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import measure_oldest, random_trial
from toyformer.stores import Store, name_of
from toyformer.stores.kernels.blocks import split_range
from toyformer.stores.runtime.dispatch import gate_in_place
from toyformer.support import console
from toyformer.support.devices import torch_threads

NUMBERS_IN_A_BLOCK = 2**18

T = TypeVar("T")
R = TypeVar("R")


def isr_curves(setup: Setup, memories: Sequence[int]) -> dict[str, list[ISR]]:
    """Return each store's ISR at each number of memories."""
    stores = setup.make_stores()
    ordered = {name: store for name, store in stores.items() if setup.asks_for_oldest(store)}
    streamed = {name: store for name, store in stores.items() if setup.can_stream(store)}
    in_memory = {name: store for name, store in stores.items() if name not in ordered | streamed}
    samples: dict[tuple[str, int], list[Angles]] = defaultdict(list)
    for trial in console.progress_bar("interference", range(setup.trials)):
        for group, run_trial in [(in_memory, _recall_in_memory), (streamed, _recall_streamed)]:
            for name, count, recall in run_trial(group, memories, setup, trial) if group else ():
                samples[name, count].append(recall.angles())
    curves: dict[str, list[ISR]] = {name: [] for name in stores}
    for count in console.progress_bar("oldest memories", memories):
        oldest = measure_oldest(setup, ordered, count)
        for name, curve in curves.items():
            curve.append(oldest[name] if name in ordered else measure_isr(samples[name, count]))
    return curves


def _recall_in_memory(
    stores: dict[str, Store], memories: Sequence[int], setup: Setup, number: int
) -> Iterator[tuple[str, int, Recall]]:
    """Yield each store's recall among each number of memories, holding them all at once."""
    trial = random_trial(setup, number, max(memories))
    for count, (name, store) in itertools.product(memories, stores.items()):
        yield name, count, trial.recall(store, count, trial.sample_questions(count))


def _recall_streamed(
    stores: dict[str, Store], memories: Sequence[int], setup: Setup, trial: int
) -> Iterator[tuple[str, int, Recall]]:
    """Draw each block of memories once, add it to every running sum, and read off each M passed.

    The first memories are the ones asked for, since these stores do not care about order.
    """
    asked = min(setup.queries, max(memories))
    target_keys, target_values = setup.draw_memories(trial, 0, asked)
    queries = setup.make_queries(trial, target_keys)

    # A β rule is another gate at each M. Equal gates share one sum, kept until their last M.
    names, gates, last = {}, {}, {}
    for count, store_name in itertools.product(sorted(memories), stores):
        gate = stores[store_name].with_defaults_for(setup.dim, count)
        name = names[store_name, count] = name_of(gate)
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
        for store_name in stores if end in memories else ():
            name = names[store_name, end]
            # A copy, since the total goes on growing.
            others = totals[name][:end].clone()
            yield store_name, end, Recall(signals[name][:end], others, target_values[:end].cpu())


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
