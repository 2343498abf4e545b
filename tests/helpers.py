"""What several test files need."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
RELEASED = DATA / "runs-v1"
BIN = Path(sys.executable).parent
TOYFORMER = [sys.executable, "-m", "toyformer"]

TINY = {
    "charset": "kana",
    "steps": 6,
    "batch": 16,
    "train_memories": 8,
    "memories": [4, 8],
    "model.width": 16,
    "model.weight_memories": 8,
    "device": "cpu",
}
"""Settings with which a model trains in a blink and learns nothing."""
LONG = TINY | {"steps": 400, "checkpoint_every": 20, "validate_every": 40}
"""Long enough to be stopped half-way."""


def as_flags(settings):
    words = []
    for name, value in settings.items():
        words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


def without_drawing():
    """The fixture `undrawn` as a `with` block, for a part of a test or a fixture of wider scope."""
    return patch.multiple(
        "toyformer.reporting.writer", write_figures=lambda *_: [], report_page=lambda *_: ""
    )


def environment(changes=None):
    merged = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | (changes or {})
    merged["WANDB_SERVICE"] = None  # or a child would share this process's W&B service
    return {name: value for name, value in merged.items() if value is not None}


def run(*command, env=None, status=0, timeout=300, **options):
    """Run a program to its end, check its exit status, and return it."""
    done = subprocess.run(
        list(map(str, command)),
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def leet(*arguments):
    """Read an offline run back with W&B's own reader."""
    return json.loads(run(BIN / "wandb", "leet", *arguments).stdout)


def need(present, what):
    """Skip a test whose system package is missing, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return present


def wait_for(path, process):
    """Return as soon as a running process has written a file."""
    deadline = time.monotonic() + 200
    while not path.exists():
        assert process.poll() is None, f"it ended before writing {path}"
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stop_by(signal_number, command, when):
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        wait_for(Path(when), process)
        process.send_signal(signal_number)
        return process.communicate()[1], process.returncode


def step_of(folder):
    return torch.load(Path(folder, "last.ckpt"), weights_only=True)["global_step"]


def weights_of(folder):
    return Path(folder, "model.safetensors").read_bytes()


def unfinish(folder):
    """Leave a run as a kill just after its last checkpoint would."""
    summary = Path(folder, "summary.json")
    summary.write_text(summary.read_text().replace('"complete": true', '"complete": false'))
    Path(folder, "model.safetensors").unlink()
