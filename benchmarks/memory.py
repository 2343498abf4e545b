"""Peak memory beyond the inputs, each case in a process of its own."""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from benchmarks.stores import GATED, causal_inputs, causal_recall, forward_and_backward, long_inputs
from benchmarks.timing import Row
from toyformer import STORES, make_store


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:  # The process has ended.
        return 0


def peak_megabytes(process: psutil.Process, work: Callable[[], Any]) -> float:
    """Return the peak resident memory of a process and its children while `work` runs.

    It is sampled every 2 ms, or every 10 ms for long work, which sampling must not slow.
    """
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        children, began = [], time.monotonic()
        listed = began
        while not done.is_set():
            if time.monotonic() > listed + 0.2:
                with contextlib.suppress(psutil.Error):
                    children, listed = process.children(recursive=True), time.monotonic()
            peak = max(peak, sum(map(_resident_bytes, [process, *children])))
            time.sleep(0.01 if children or time.monotonic() > began + 2 else 0.002)

    watcher = threading.Thread(target=watch)
    watcher.start()
    work()
    done.set()
    watcher.join()
    return peak / 1e6


def _peak_in_new_process(name: str, tokens: int) -> float:
    command = [sys.executable, "-m", "benchmarks.memory", name, str(tokens)]
    return float(subprocess.check_output(command))


def memory(device: str) -> Iterator[Row]:
    worst = max((_peak_in_new_process(name, 0), name) for name in GATED)
    work = f"memory beyond the inputs at 2²⁰ memories: the most, `{worst[1]}`"
    yield Row(work, "the limit", worst[0], 200, 1, "MB")
    for name in ("relu2", "softmax", "outer", "delta", "least-squares", *STORES[15:]):
        more, fewer = _peak_in_new_process(name, 20480), _peak_in_new_process(name, 2048)
        yield Row(
            f"causal memory at 20,480 tokens: `{name}`", "2,048 tokens", more, fewer, 10, "MB"
        )


if __name__ == "__main__":
    name, tokens = sys.argv[1], int(sys.argv[2])
    inputs = causal_inputs(tokens) if tokens else long_inputs()
    process = psutil.Process()
    before = process.memory_info().rss / 1e6
    if tokens:
        print(
            peak_megabytes(process, lambda: forward_and_backward(causal_recall(name), inputs))
            - before
        )
    else:
        print(peak_megabytes(process, lambda: make_store(name).recall(*inputs)) - before)
