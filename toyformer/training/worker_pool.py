"""Training models in parallel, each on one thread, so that results do not depend on `--jobs`.

This process trains models too, so no time is lost while the workers start. A worker is a new
program (`worker_main`), never a fork, and does not run the user's script again. It receives pickled
work on its standard input. When that pipe closes, even because this process was killed, the worker
saves its model and exits.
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
from toyformer.reporting.wandb_logging.session import WandbSession
from toyformer.support.console import ProgressCallback
from toyformer.support.devices import choose_device, torch_threads
from toyformer.support.limits import resource_limits
from toyformer.support.processes import start_module
from toyformer.training.model_run import ModelRun

SHUTDOWN_TIMEOUT = 150
"""The seconds that a stopped process has to save its model and close its W&B run."""


def default_job_count(runs: Sequence[ModelRun]) -> int:
    """Return how many models fit the cores and free memory, or 1 for a GPU or several ranks."""
    recipes = [run.task.recipe for run in runs]
    if any(r.trainer.devices > 1 or choose_device(r.device) != "cpu" for r in recipes):
        return 1
    bytes_per_model = 4 * max(run.task.estimate_peak_floats() for run in runs)
    cores, memory = resource_limits()
    free_bytes = min(memory, psutil.virtual_memory().available)
    return max(1, int(min(cores, torch.get_num_threads(), free_bytes / bytes_per_model)))


class WorkerPool:
    """This process and `jobs` − 1 workers. Leaving its `with` block ends every worker."""

    def __init__(self, jobs: int, advance: ProgressCallback) -> None:
        self.jobs, self.advance = jobs, advance
        self._pending: queue.Queue[tuple[ModelRun, Future[WandbSession]] | None] = queue.Queue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._ready: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def train_all(self, runs: Sequence[ModelRun]) -> list[WandbSession]:
        """Train the models and return their W&B sessions. Any free process takes the next model."""
        local_work, work = [], [(run, Future[WandbSession]()) for run in runs]
        for run, future in work:
            if self.jobs > 1 and _is_picklable(run):
                self._pending.put((run, future))
            else:
                local_work.append((run, future))
        while len(self._processes) < min(self.jobs, len(runs)) - 1:
            self._start_worker()
        with torch_threads(1), contextlib.suppress(queue.Empty):
            while item := local_work.pop(0) if local_work else self._pending.get_nowait():
                run, future = item
                future.set_result(run.train_as_member(self.advance))
        return [future.result() for _, future in work]

    def _start_worker(self) -> None:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        environment.pop("WANDB_SERVICE", None)  # That service would end with this process.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = start_module("toyformer.training.worker_main", environment=environment, **pipes)
        self._processes.append(process)
        threading.Thread(target=self._feed_worker, args=(process,), daemon=True).start()

    def _feed_worker(self, process: subprocess.Popen[bytes]) -> None:
        """Keep one process busy, and pass on its progress and its results."""
        assert process.stdin is not None
        assert process.stdout is not None
        if not process.stdout.read(1):  # A worker writes a byte once its imports are done.
            return
        self._ready.append(process)
        for run, future in iter(self._pending.get, None):
            try:
                pickle.dump(cloudpickle.dumps(run), process.stdin)
                process.stdin.flush()
                while isinstance(reply := pickle.load(process.stdout), tuple):
                    self.advance(*reply)
            except Exception:  # A pipe fails in many ways when its other end is gone.
                cause = "perhaps for lack of memory (--jobs 1 needs less)"
                future.set_exception(
                    RunError(f"the process that was training {run.name} ended, {cause}")
                )
                return
            (future.set_exception if isinstance(reply, Exception) else future.set_result)(reply)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._pending.get_nowait()
        for process in self._processes:
            self._pending.put(None)
            with contextlib.suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
        try:
            for process in self._ready:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(SHUTDOWN_TIMEOUT)
        finally:
            for process in self._processes:
                process.kill()
                process.wait()


def _is_picklable(run: ModelRun) -> bool:
    """Return whether the user's objects can be pickled. One may hold an open file, for example."""
    try:
        cloudpickle.dumps((run.user_objects, run.callbacks))
    except Exception:
        return False
    return True
