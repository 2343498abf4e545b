"""Models trained side by side, in real processes."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from lightning.pytorch.callbacks import LambdaCallback
from nbclient import NotebookClient

from tests.helpers import (
    LONG,
    TINY,
    TOYFORMER,
    as_flags,
    environment,
    step_of,
    wait_for,
    weights_of,
)
from toyformer.train import compare

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]

# The first model waits for the second to begin, so that another process must take that one.
CELL = f"""
import os, pathlib, time, toyformer
from lightning.pytorch.callbacks import LambdaCallback
from toyformer.train import compare

class Cube(toyformer.GatedStore):
    def gate(self, similarity):
        return similarity**3

class First(toyformer.Scenario):
    def arrange(self, keys, random):
        return keys, [0]

def meet(trainer, module):
    print("noise from a user's code")
    pathlib.Path(f"pid-{{os.getpid()}}").touch()
    while len(list(pathlib.Path().glob("pid-*"))) < 2:
        time.sleep(0.05)

settings = {LONG | {"steps": 20}!r} | dict(stores=["outer", Cube()], scenario=First())
compare.run(**settings, jobs=2, out="two", callbacks=[LambdaCallback(on_train_start=meet)])
compare.run(**settings, jobs=1, out="one")
"""


@pytest.mark.long
def test_results_do_not_depend_on_the_jobs_with_classes_from_a_notebooks_cell(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])).execute()
    assert len(list(Path().glob("pid-*"))) == 2
    assert Path("two/results.csv").read_text() == Path("one/results.csv").read_text()
    for model in Path("one").glob("*/model.safetensors"):
        assert weights_of(model.parent) == weights_of(Path("two", model.parent.name))


# The store is slow while the file `hold` exists, so that the signal finds both processes at work.
SLOW = """
import os, time, toyformer
class Slow(toyformer.GatedStore):
    def gate(self, similarity):
        if os.path.exists("hold") and os.path.exists("x/summary.json"):
            time.sleep(0.02 if os.path.exists("x/" + os.environ["SECOND"] + "/config.yaml") else 1)
        return similarity
"""


@pytest.mark.parametrize(
    ("victim", "signal_number", "status"),
    [("first", signal.SIGINT, 130), ("first", signal.SIGKILL, -9), ("other", signal.SIGKILL, 1)],
)
@pytest.mark.long
def test_trouble_loses_nothing_and_leaves_no_process(victim, signal_number, status):
    Path("my_slow.py").write_text(SLOW)
    settings = LONG | {"steps": 60, "checkpoint_every": 5, "validate_every": 60}
    settings |= {"stores": ["my_slow.Slow"], "seeds": [0, 1]}
    straight = compare.run(**settings)
    first, second = straight.summary["members"]
    Path("hold").touch()
    command = [*TOYFORMER, "compare", *as_flags(settings), "--jobs", "2", "--out", "x"]
    env = environment({"SECOND": second})
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        wait_for(Path("x", second, "last.ckpt"), process)
        (other,) = psutil.Process(process.pid).children()
        (process if victim == "first" else other).send_signal(signal_number)
        Path("hold").unlink() if victim == "other" else None
        output = process.communicate()[1]  # This returns once every process has closed stderr.
    assert (process.returncode, "Traceback" in output) == (status, False)
    assert status == -9 or "resume with: toyformer compare --resume --out x" in output
    with contextlib.suppress(psutil.NoSuchProcess):
        assert not psutil.wait_procs([other], 5)[1] or other.status() == psutil.STATUS_ZOMBIE
    assert 5 <= step_of(Path("x", second)) < 60
    Path("hold").unlink(missing_ok=True)
    compare.run(out="x", resume=True, jobs=1)
    for name in (first, second):
        assert weights_of(Path("x", name)) == weights_of(straight.folder / name)


# The first model waits for the second to begin, so that another process must take that one.
def record_stdin(trainer, module):
    is_null = os.path.samestat(os.fstat(0), Path(os.devnull).stat())
    Path(f"pid-{os.getpid()}").write_text(str(is_null))
    while len(list(Path().glob("pid-*"))) < 2:
        time.sleep(0.05)


def test_a_workers_standard_input_is_the_null_device():
    """What a worker starts, such as git, inherits it, and on Windows would stall on the pipe."""
    callback = LambdaCallback(on_train_start=record_stdin)
    compare.run(**TINY, stores=["outer", "relu"], jobs=2, callbacks=[callback])
    (workers,) = set(Path().glob("pid-*")) - {Path(f"pid-{os.getpid()}")}
    assert workers.read_text() == "True"
