"""The program that every rank but the first runs, with the arguments `FOLDER DEVICE RANK PORT`."""

import contextlib
import sys
from pathlib import Path

from toyformer.errors import RunError, Stopped
from toyformer.evaluation.saved_models import load_task
from toyformer.support.devices import out_of_memory_as_error
from toyformer.support.program import handle_errors
from toyformer.training.distributed import LoopbackEnvironment
from toyformer.training.fit import fit

if __name__ == "__main__":
    folder, device, rank, port = sys.argv[1:]
    # Rank 0 reports errors that stop every rank, but cannot know that this one ran out of memory.
    with handle_errors(), out_of_memory_as_error(), contextlib.suppress(RunError, Stopped):
        task = load_task(Path(folder), device=device)
        fit(
            task,
            Path(folder),
            resume=True,
            rank_environment=LoopbackEnvironment(int(rank), int(port)),
        )
