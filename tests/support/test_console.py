"""Progress bars show only on a terminal, and a closed pipe is no error."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import environment
from toyformer.support import console


@pytest.mark.parametrize("is_a_terminal", [True, False])
def test_a_long_training_shows_its_progress_on_a_terminal_alone(is_a_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_a_terminal
    monkeypatch.setattr("sys.stderr", screen)
    with console.training_progress("{relu2} [x]", 4) as advance:
        advance(1)
        assert not screen.getvalue()  # a refusal would be the only line
        time.sleep(0.6)
        advance(1, "loss 0.25")
    said = screen.getvalue()
    assert [part in said for part in ("{relu2} [x]", "50%", "loss 0.25")] == [is_a_terminal] * 3


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        pytest.param("train --help", marks=pytest.mark.slow),
        pytest.param(
            "demo weights --stores outer --memories 4 --charset kana --out x",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_command_piped_into_head_is_silent_and_finishes(words):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "toyformer", *words.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment())
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert Path("x/report.html").exists() == ("--out" in words)
