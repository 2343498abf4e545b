"""The program that each rank but the first runs: `FOLDER DEVICE RANK PORT`."""

import contextlib
import sys
from pathlib import Path

from toyformer.cli import as_a_program
from toyformer.errors import RunError, Stopped
from toyformer.runs.models import load_task
from toyformer.support.devices import out_of_memory_as_error
from toyformer.training.fit import fit
from toyformer.training.ranks import LocalRanks

if __name__ == "__main__":
    folder, device, rank, port = sys.argv[1:]
    # The first rank reports what stops every rank. It cannot know that this one's memory ran out.
    with as_a_program(), out_of_memory_as_error(), contextlib.suppress(RunError, Stopped):
        task = load_task(Path(folder), device=device)
        fit(task, Path(folder), resume=True, joining=LocalRanks(int(rank), int(port)))
