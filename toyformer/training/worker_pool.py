"""Training models side by side, each on one thread, so that results do not depend on how many.

This process trains models too, and so loses no time while the others start. Those are new programs
(`worker_main`), never forks, and do not run the user's script again. Each is sent
pickled work on its standard input. When that closes, even because this process was killed, it
saves its model and leaves.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Self

import cloudpickle
import psutil
import torch

from toyformer.errors import RunError
from toyformer.reporting.wandb_logging.tracker import WandbSession
from toyformer.support.console import Advance
from toyformer.support.devices import choose_device, torch_threads
from toyformer.support.limits import allowance
from toyformer.support.processes import start_module
from toyformer.training.model_run import ModelRun

PATIENCE = 150
"""The seconds that a stopped process has to save its model and close its W&B run."""


def usual_jobs(runs: Sequence[ModelRun]) -> int:
    """As many as the cores and the free memory allow; one, if a model takes a GPU or many ranks."""
    recipes = [run.task.recipe for run in runs]
    if any(r.trainer.devices > 1 or choose_device(r.device) != "cpu" for r in recipes):
        return 1
    each = 4 * max(run.task.numbers_needed() for run in runs)
    cores, memory = allowance()
    free = min(memory, psutil.virtual_memory().available)
    return max(1, int(min(cores, torch.get_num_threads(), free / each)))


class WorkerPool:
    """This process and `jobs` − 1 others. Use it in a `with`, which leaves none of them behind."""

    def __init__(self, jobs: int, advance: Advance) -> None:
        self.jobs, self.advance = jobs, advance
        self._waiting: queue.Queue[tuple[ModelRun, Future[WandbSession]] | None] = queue.Queue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._ready: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def do(self, runs: Sequence[ModelRun]) -> list[WandbSession]:
        """Train these. Whichever process is free takes the next."""
        own, work = [], [(run, Future[WandbSession]()) for run in runs]
        for run, future in work:
            if self.jobs > 1 and _can_be_sent(run):
                self._waiting.put((run, future))
            else:
                own.append((run, future))
        while len(self._processes) < min(self.jobs, len(runs)) - 1:
            self._start()
        with torch_threads(1), contextlib.suppress(queue.Empty):
            while taken := own.pop(0) if own else self._waiting.get_nowait():
                taken[1].set_result(taken[0].train_as_member(self.advance))
        return [future.result() for _, future in work]

    def _start(self) -> None:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        environment.pop("WANDB_SERVICE", None)  # ours would end with this process
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = start_module("toyformer.training.worker_main", environment=environment, **pipes)
        self._processes.append(process)
        threading.Thread(target=self._serve, args=(process,), daemon=True).start()

    def _serve(self, process: subprocess.Popen[bytes]) -> None:
        """Keep one process busy, and pass on its progress and its results."""
        assert process.stdin is not None
        assert process.stdout is not None
        if not process.stdout.read(1):  # it writes a byte once its libraries are imported
            return
        self._ready.append(process)
        for run, future in iter(self._waiting.get, None):
            try:
                pickle.dump(cloudpickle.dumps(run), process.stdin)
                process.stdin.flush()
                while isinstance(said := pickle.load(process.stdout), tuple):
                    self.advance(*said)
            except Exception:  # a pipe fails in many ways when its other end is gone
                cause = "perhaps for lack of memory (--jobs 1 needs less)"
                future.set_exception(
                    RunError(f"the process that was training {run.name} ended, {cause}")
                )
                return
            (future.set_exception if isinstance(said, Exception) else future.set_result)(said)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
        for process in self._processes:
            self._waiting.put(None)
            with contextlib.suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
        try:
            for process in self._ready:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(PATIENCE)
        finally:
            for process in self._processes:
                process.kill()
                process.wait()


def _can_be_sent(run: ModelRun) -> bool:
    """A user's object may hold something that cannot be pickled, such as an open file."""
    try:
        cloudpickle.dumps((run.users_objects, run.callbacks))
    except Exception:
        return False
    return True
