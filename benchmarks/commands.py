"""Whole commands, timed as processes. W&B logs offline, as it does for a newcomer."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.memory import peak_megabytes
from benchmarks.timing import Row, median_seconds, seconds

DEMO_LIBRARIES = (
    "import torch, datasets, pandas, PIL.Image, matplotlib.figure, wandb, pydantic, rich.table"
)


def _python(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True
    ).stdout


def _demo(name: str, folder: str, device: str) -> list[str]:
    flags = ["--out", folder, "--overwrite", "--wandb.mode", "offline", "--device", device]
    return ["-m", "toyformer", "demo", name, *flags]


def seconds_and_peak(arguments: list[str]) -> tuple[float, float]:
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    taken: list[float] = []
    peak = peak_megabytes(psutil.Process(process.pid), lambda: taken.append(seconds(process.wait)))
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return taken[0], peak


def start_up(device: str) -> Iterator[Row]:
    times = median_seconds(
        lambda: _python("-m", "toyformer", "--help"), lambda: _python("-c", "import torch")
    )
    yield Row("`toyformer --help`", "`import torch`", *times, 0.3)
    with tempfile.TemporaryDirectory() as folder:
        _python(*_demo("recall", folder, device))  # This fills the glyph cache.
        times = median_seconds(
            lambda: _python(*_demo("recall", folder, device)), lambda: _python("-c", DEMO_LIBRARIES)
        )
    yield Row("`toyformer demo recall`", "importing its libraries", *times, 2)


def long_context(device: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        demo, printed = _demo("long-context", folder, device), []
        times = median_seconds(
            lambda: _python(*demo),
            lambda: printed.append(_python("-m", "benchmarks.numpy_long_context")),
        )
        table = pd.read_csv(Path(folder, "results.csv"))
        for name, curve in json.loads(printed[0]).items():
            ours = table.loc[table["store"] == name, "isr"]
            np.testing.assert_allclose(ours[4:], curve[4:], rtol=0.15, err_msg=name)
        yield Row("`toyformer demo long-context`", "NumPy, drawing afresh", *times, 0.25)

        taken, peak = seconds_and_peak(demo)
        yield Row("its peak memory", "the limit", peak, 1000, 1, "MB")
        tenfold = [str(10 * 2**power) for power in range(4, 22)]
        longer, higher = seconds_and_peak([*demo, "--memories", *tenfold])
        yield Row("its peak at ten times the memories", "the default", higher, peak, 1.1, "MB")
        yield Row("its time at ten times the memories", "the default", longer, taken, 10)


def comparison(device: str) -> Iterator[Row]:
    """Measure the peak memory of the default `compare`, with all its workers."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--out", folder, "--wandb.mode", "offline", "--device", device]
        _, peak = seconds_and_peak(["-m", "toyformer", "compare", *flags])
    yield Row("the peak memory of `toyformer compare`", "the limit", peak, 3000, 1, "MB")
