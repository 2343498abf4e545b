"""What was saved with release 4920a85, or written against it, still gives what it gave."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
from pydantic import create_model
from torch.testing import assert_close

from tests.helpers import RELEASED, ROOT, unfinish
from toyformer import cli, load_glyphs, load_model
from toyformer.commands import report
from toyformer.demos import recall
from toyformer.settings import Recipe
from toyformer.train import compare, train

DEMOS = sorted(path.name for path in (RELEASED / "demos").iterdir())


def assert_same_weights(folder, released):
    found, expected = map(
        safetensors.torch.load_file, (Path(folder, "model.safetensors"), released)
    )
    assert_close(found, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", ["context", "causal", "weights"])
@pytest.mark.usefixtures("undrawn")
def test_a_run_opens_whole(name):
    folder = shutil.copytree(RELEASED / name, "x")
    drawn = safetensors.torch.load_file(RELEASED / "drawn.safetensors")[name]
    assert_close(load_model(folder).draw("記憶"), drawn, atol=1e-4, rtol=0)
    assert len(load_glyphs(font=folder)) == 40
    unfinish(folder)
    train.run(out=folder, resume=True)
    assert_close(load_model(folder).draw("記憶"), drawn, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["context", "causal", "weights", "comparison/delta"])
@pytest.mark.usefixtures("undrawn")
def test_a_saved_config_repeats_its_run_and_joins_its_line(name):
    again = train.run(config=RELEASED / name).folder
    assert_same_weights(again, RELEASED / name / "model.safetensors")
    (line,) = report.run(folders=[RELEASED / name, again]).summary["ranking"]
    assert line["status"] == "finished"


@pytest.mark.usefixtures("undrawn")
def test_a_run_stopped_half_way_ends_as_it_would_have():
    train.run(out=shutil.copytree(RELEASED / "stopped", "x"), resume=True)
    assert_same_weights("x", RELEASED / "stopped-finished.safetensors")


@pytest.mark.usefixtures("undrawn")
def test_a_setting_added_later_splits_no_line(monkeypatch):
    later = create_model("Recipe", __base__=Recipe, novelty=(int, 0))
    monkeypatch.setattr("toyformer.runs.folder.Recipe", later)
    config = Path(shutil.copytree(RELEASED / "context", "new"), "config.yaml")
    config.write_text(config.read_text("utf-8").replace("seed: 0", "seed: 1\nnovelty: 0"), "utf-8")
    assert len(report.run(folders=[RELEASED / "context", "new"]).summary["ranking"]) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_comparison_opens_resumes_and_repeats():
    shutil.copytree(RELEASED / "comparison", "x")
    saved = pd.read_csv("x/results.csv")
    trained = {path: path.stat().st_mtime_ns for path in Path("x").rglob("model.safetensors")}
    for results in (report.run(folders="x"), compare.run(out="x", resume=True)):
        pd.testing.assert_frame_equal(results.table[saved.columns], saved)
    assert trained == {path: path.stat().st_mtime_ns for path in trained}
    assert set(recall.run(run="x").table["store"]) == {"delta", "least-squares"}
    again = compare.run(config=RELEASED / "comparison").folder
    for name in ("delta", "least-squares", "tuning/delta-lr0.003"):
        assert_same_weights(again / name, RELEASED / "comparison" / name / "model.safetensors")


@pytest.mark.parametrize("name", DEMOS)
@pytest.mark.slow
def test_a_demo_is_redrawn_and_repeats(name):
    folder = RELEASED / "demos" / name
    redrawn, again = report.run(folders=folder), cli.load(cli.full_name(name)).run(config=folder)
    assert redrawn.figures
    saved = redrawn.table.dropna(axis=1, how="all").drop(columns="isr_predicted", errors="ignore")
    pd.testing.assert_frame_equal(again.table[saved.columns], saved, False, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_the_documented_python_runs():
    manual, names = (ROOT / "tests/data/manual-v1.md").read_text("utf-8"), {}
    for code in re.findall(r"^```python\n(.*?)^```", manual, re.M | re.S):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        else:
            exec(code, names)
    assert names["pixels"].shape == (2, 16, 16)
    stores = ["my_module.MyStore", "my_gates.Odd:power=5", "my_rules.TopFour"]
    assert recall.run(stores=stores, memories=[16]).table["identified"].tolist() == [1, 1, 1]
    layers = [*stores, "my_layers.GatedDelta"]
    ranking = compare.run(config=RELEASED / "causal", stores=layers, steps=2).summary["ranking"]
    assert [entry["status"] for entry in ranking] == ["finished"] * 4
