import io
import sys

import pytest
from hypothesis import settings
from PIL import Image

from tests.helpers import TINY
from tests.wandb_server import StandIn
from toyformer.train import compare, train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and forgets the modules that it wrote there."""
    monkeypatch.chdir(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def unrendered(request, monkeypatch):
    """Figures are made, but only the tests of figures wait for their files and for report.html."""
    if request.path.parent.name in ("reporting", "app") or "rendered" in request.keywords:
        return
    blank = io.BytesIO()
    Image.new("L", (1, 1)).save(blank, "PNG")
    monkeypatch.setattr("toyformer.reporting.style.Figure.render", lambda *_: blank.getvalue())
    monkeypatch.setattr("toyformer.workflow.job.report_page", lambda *_: "")


@pytest.fixture
def undrawn(monkeypatch):
    """For tests that look at no figure: making them takes longer than a tiny training."""
    monkeypatch.setattr("toyformer.workflow.job.write_figures", lambda *_: [])


@pytest.fixture
def tiny():
    """Train a tiny model, with some settings changed."""
    return lambda **changes: train.run(**TINY | changes)


@pytest.fixture(scope="session")
def smoke_comparison(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    stores, offline = ["outer", "softmax"], {"mode": "offline"}
    return compare.run(config="smoke", stores=stores, wandb=offline, out=folder)


@pytest.fixture
def server():
    stand_in = StandIn()
    yield stand_in
    stand_in.shutdown()
    stand_in.server_close()
