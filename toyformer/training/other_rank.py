"""The program that each rank but the first runs: `FOLDER DEVICE RANK PORT`."""

import contextlib
import sys
from pathlib import Path

from toyformer.errors import RunError, Stopped
from toyformer.runs.models import load_task
from toyformer.training.fit import fit
from toyformer.training.ranks import LocalRanks

if __name__ == "__main__":
    folder, device, rank, port = sys.argv[1:]
    with contextlib.suppress(RunError, Stopped):  # the first rank reports these
        task = load_task(Path(folder), device=device)
        fit(task, Path(folder), resume=True, joining=LocalRanks(int(rank), int(port)))
