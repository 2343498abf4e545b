"""The learning curves are saved in history.csv and drawn in the figure `learning`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn.functional import binary_cross_entropy

from tests.helpers import RELEASED, TINY, weights_of, without_drawing
from toyformer import load_model
from toyformer.commands import report
from toyformer.train import compare
from toyformer.training.lightning_module import GlyphModule

NOISY = """
import torch

class Noisy(torch.nn.Module):
    def __init__(self, width, **options):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(width)
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, x, *others, **options):
        return self.dropout(self.norm(x.flatten(0, 1)).view_as(x))
"""


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    "changes",
    [{}, {"task": "causal", "model.context_store": "my_layers.Noisy"}],
    ids=["built in", "with dropout and running statistics"],
)
def test_the_curves_change_no_weight(tiny, monkeypatch, changes):
    Path("my_layers.py").write_text(NOISY)
    measured = tiny(steps=30, **changes)
    for hook in ("optimizer_step", "on_validation_epoch_end", "on_train_end"):
        monkeypatch.delattr(GlyphModule, hook)  # Lightning's own hooks measure nothing.
    unmeasured = tiny(steps=30, **changes)
    assert measured.history["val/loss"].min() > 0
    assert unmeasured.history.empty
    assert weights_of(measured.folder) == weights_of(unmeasured.folder)


@pytest.mark.usefixtures("undrawn")
def test_the_last_validation_loss_is_the_saved_models(tiny):
    history = pd.read_csv(tiny(steps=60, out="x").folder / "history.csv")
    assert list(history) == ["label", "seed", "step", "train/loss", "val/loss"]
    assert history["step"].tolist() == [1, 25, 50, 60]
    model = load_model("x")
    batch = model.task.eval_batch("validation", TINY["train_memories"], 64)
    with torch.no_grad():
        (queries, keys, rows), pixels = batch.inputs, model.task.glyphs.pixels
        loss = binary_cross_entropy(
            model.recall(queries, keys, pixels[rows]), pixels[batch.target_rows]
        )
    assert history["val/loss"].iloc[-1] == pytest.approx(float(loss), rel=1e-5)


@pytest.mark.usefixtures("undrawn")
def test_in_the_weights_a_seeds_curve_is_the_mean_over_its_models():
    settings = {"charset": "kana", "stores": ["relu2"], "memories": [8, 128], "steps": 3}
    results = compare.run(config="weights", **settings, jobs=1, out="x")
    few, many = (pd.read_csv(f"x/relu2-m{count}/history.csv")["val/loss"] for count in (8, 128))
    assert results.history["val/loss"].tolist() == pytest.approx(list((few + many) / 2))


@pytest.mark.long
def test_a_report_draws_the_chosen_lines_with_their_seeds_as_bands():
    with without_drawing():
        compare.run(**TINY, stores=["outer", "relu"], seeds=[0, 1], jobs=1, out="x")
    results = report.run(folders="x", stores=["relu"], labels={"relu": "MLP"})
    saved = pd.read_csv("x/history.csv").query("label == 'relu'").groupby("step")
    for axes, loss in zip(
        results.figures["learning"].axes, ["train/loss", "val/loss"], strict=True
    ):
        (line,) = axes.lines
        assert line.get_label() == "MLP"
        assert list(line.get_ydata()) == pytest.approx(saved[loss].mean().tolist())
        assert len(axes.collections) == 1
    assert results.figures["learning"].caption in (results.folder / "report.html").read_text()


@pytest.mark.slow
def test_a_run_without_a_history_has_no_such_figure():
    results = report.run(folders=shutil.copytree(RELEASED / "context", "old"))
    assert set(results.figures) == {"grid", "curves"}
    assert not (results.folder / "history.csv").exists()
