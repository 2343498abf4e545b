"""A task, a demo and a metric are each added through the hook that the built-in ones use."""

from pathlib import Path

import pytest

import toyformer.demos
from tests.helpers import TINY, leet
from toyformer import InputError, cli, load_model
from toyformer.commands import report
from toyformer.evaluation.metrics import GLYPH_METRICS
from toyformer.reporting.columns import METRICS, Column
from toyformer.tasks import TASKS
from toyformer.tasks.context import ContextTask
from toyformer.train import compare


class Negatives(ContextTask):
    """Draw the stored glyph with ink and paper swapped."""

    stores = ("outer", "relu")
    settings = ("train_memories",)

    def batch(self, rng, progress=1.0):
        inputs, targets = super().batch(rng)
        return inputs, 1 - targets


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_task(monkeypatch, tiny):
    monkeypatch.setitem(TASKS, "negatives", Negatives)
    results = compare.run(**TINY | {"steps": 40, "lr": 0.03}, task="negatives")
    assert set(results.table["store"]) == {"outer", "relu"}
    assert results.table["isr"].notna().all()
    assert load_model(results.folder / "relu").draw("あ").mean() > 0.7
    with pytest.raises(InputError, match="flip does not apply to the negatives task"):
        tiny(task="negatives", flip=0.1)


DEMO = '''"""The square of each number of memories."""
import pandas as pd
from toyformer.reporting.figures.curves import error_chart
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results
from toyformer.cli.job import CommonFlags, Job
from toyformer.cli.command import command

VIEW = View(
    "Squares",
    ("squares",),
    lambda results: [("squares", error_chart(results))],
    lambda results: pivot(results, "square", "{error}".format_map),
)

class Flags(CommonFlags):
    most: int = 4

@command(VIEW)
def run(job: Job[Flags]):
    most = job.settings.most
    table = pd.DataFrame({"store": "outer", "memories": [2, most], "error": [4, most**2]})
    return job.publish(Results("my-squares", table))
'''


@pytest.mark.slow
def test_a_demo(monkeypatch, capsys):
    Path("my_squares.py").write_text(DEMO)
    monkeypatch.setattr(toyformer.demos, "__path__", [*toyformer.demos.__path__, str(Path.cwd())])
    assert "demo my-squares    The square of each" in cli.usage()
    cli.main(["demo", "my-squares", "--most", "32", "--out", "x"])
    assert "1024" in capsys.readouterr().out
    assert Path("x/squares.png").exists()
    assert "Squares" in (report.run(folders="x").folder / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_metric(monkeypatch, tiny, capsys):
    ink = Column(
        "ink",
        "How much ink is drawn.",
        title="Ink",
        axis="share of ink drawn",
        format=".1%",
    )
    monkeypatch.setitem(GLYPH_METRICS, "ink", lambda drawn, rows, glyphs: drawn)
    monkeypatch.setitem(METRICS, "ink", ink)
    results = tiny(validate_every=3, wandb={"mode": "offline"})
    assert results.table["ink"].between(0.05, 0.5).all()
    assert f"{results.table['ink'].mean():.1%}" in capsys.readouterr().out
    assert "Ink" in [axes.get_title() for axes in results.figures["curves"].axes]
    for key in ("val/ink", "recall/ink"):
        assert len(leet("history", results.folder / "wandb", "--keys", key)["rows"]) == 2
