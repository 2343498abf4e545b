"""`make test-gpu`: the checks of tests/device on a real GPU, and then a short benchmark."""

import contextlib
import os
import subprocess
import sys
import time

import psutil
import torch

from tests.helpers import ROOT

CHECKS = ["tests/device/check_layers.py", "tests/device/check_commands.py"]
SUITES = ["causal", "forgetting", "decoding"]
TEST_SECONDS, BENCHMARK_SECONDS = 330, 120
"""Together they stay under eight minutes."""


def find_gpu():
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.mps.is_available() else None


def stages(gpu):
    """Each stage's name, its arguments for Python, and the seconds that it may take."""
    return [
        ("tests", ["-m", "pytest", "-q", "--numprocesses", "4", *CHECKS], TEST_SECONDS),
        ("benchmark", ["-m", "benchmarks", *SUITES, "--device", gpu], BENCHMARK_SECONDS),
    ]


def outcome_of(arguments, seconds, gpu):
    environment = os.environ | {"TEST_GPU": gpu}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=environment) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            return "ran out of time"


def main():
    """The exit status is 0 only if everything ran on a GPU, and passed."""
    gpu = find_gpu()
    if gpu is None:
        sys.exit(
            f"Nothing was tested: PyTorch {torch.__version__} finds no GPU here, neither CUDA nor "
            "MPS. `make test` runs the device tests on a pretend one."
        )
    outcomes, lines = [], []
    for name, arguments, seconds in stages(gpu):
        start = time.monotonic()
        outcomes.append(outcome_of(arguments, seconds, gpu))
        lines.append(f"The {name} on {gpu} {outcomes[-1]} after {time.monotonic() - start:.0f} s.")
    print(*lines, sep="\n")
    sys.exit(0 if set(outcomes) == {"passed"} else 1)


if __name__ == "__main__":
    main()
