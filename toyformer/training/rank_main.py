"""The program that each rank but the first runs: `FOLDER DEVICE RANK PORT`."""

import contextlib
import sys
from pathlib import Path

from toyformer.errors import RunError, Stopped
from toyformer.evaluation.saved_models import load_task
from toyformer.support.devices import out_of_memory_as_error
from toyformer.support.program import handle_errors
from toyformer.training.distributed import LocalRanks
from toyformer.training.fit import fit

if __name__ == "__main__":
    folder, device, rank, port = sys.argv[1:]
    # The first rank reports what stops every rank. It cannot know that this one's memory ran out.
    with handle_errors(), out_of_memory_as_error(), contextlib.suppress(RunError, Stopped):
        task = load_task(Path(folder), device=device)
        fit(task, Path(folder), resume=True, joining=LocalRanks(int(rank), int(port)))
