"""Progress bars show on a terminal, and nowhere else."""

import io
import time

import pytest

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
