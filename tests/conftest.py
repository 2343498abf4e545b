"""The slow libraries are imported inside the fixtures, since the process that only hands out the
tests reads this file too, before any test can start.
"""

import os
import shutil
import signal
import sys
from unittest.mock import patch

import pytest
from hypothesis import settings

from tests.helpers import TINY, environment, without_drawing
from tests.wandb_server import StandIn
from toyformer import cli

collect_ignore = ["data"]  # its Python holds no examples, and is imported only where it is used

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """Ctrl-C acts as in a terminal. A shell starts a background job with that signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and forgets the modules that it wrote there."""
    monkeypatch.chdir(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.fixture
def undrawn():
    """For tests that look at no figure: making them takes longer than a tiny training."""
    with without_drawing():
        yield


@pytest.fixture
def tiny():
    """Train a tiny model, with some settings changed."""
    from toyformer.train import train

    return lambda **changes: train.run(**TINY | changes)


@pytest.fixture(scope="session")
def smoke_comparison(tmp_path_factory):
    from toyformer.train import compare

    folder = tmp_path_factory.mktemp("comparison")
    stores, offline = ["outer", "softmax"], {"mode": "offline"}
    return compare.run(config="smoke", stores=stores, wandb=offline, out=folder)


@pytest.fixture
def program(capsys):
    """Run `toyformer` in this process, which saves importing it. It gives what was printed."""
    import wandb

    def run(*words, env=None, status=0):
        capsys.readouterr()
        wandb.teardown()  # W&B reads the environment once, as it sets itself up
        with patch.dict(os.environ, environment(env), clear=True):
            try:
                cli.main(list(map(str, words)))
                code = 0
            except SystemExit as leaving:
                code = leaving.code
            finally:
                wandb.teardown()
        said = capsys.readouterr()
        assert code == status, said
        return said

    return run


@pytest.fixture
def at_step(monkeypatch):
    """Have something happen once, just before a step of the next training that gets so far."""
    from toyformer.training.lightning_module import GlyphModule

    def arrange(step, event):
        events = [event]

        def on_train_batch_start(module, *_):
            if module.global_step == step - 1 and events:
                events.pop()()

        monkeypatch.setattr(GlyphModule, "on_train_batch_start", on_train_batch_start)

    return arrange


@pytest.fixture
def server():
    stand_in = StandIn()
    yield stand_in
    stand_in.shutdown()
    stand_in.server_close()


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    from toyformer.train import compare

    folder = tmp_path_factory.mktemp("trained")
    with without_drawing():
        compare.run(**TINY, stores=["outer", "relu"], similarity=0.7, jobs=1, out=folder)
    return folder


@pytest.fixture
def cmp(trained_once):
    """The folder cmp, with tiny models of outer and relu that were trained on noisy queries."""
    shutil.copytree(trained_once, "cmp")
