"""What a release began can be finished, and added to, without training anything twice."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tests.helpers import DATA
from tests.releases.saved import (
    COMPARISONS,
    assert_draw_alike,
    assert_same_ink,
    files_in,
    for_each,
    table_of,
)
from toyformer import load_model
from toyformer.train import compare, evaluate, train

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def first_steps(at_step):
    """A list that grows whenever a training takes its first step."""
    taken = []

    def note():
        taken.append(True)
        at_step(1, note)

    at_step(1, note)
    return taken


@pytest.fixture
def resumed(run, first_steps):
    train.run(out=run, resume=True)
    assert not first_steps
    assert json.loads((run / "summary.json").read_text("utf-8"))["status"] == "finished"
    return run


@for_each(["4920a85/stopped"])
def test_a_stopped_run_ends_with_the_model_that_its_release_ended_with(run, request):
    # The release left only the final weights, so they are put into a copy of the run.
    ended = Path(shutil.copytree(run, "ended"))
    shutil.copy("stopped-finished.safetensors", ended / "model.safetensors")
    summary = json.loads((ended / "summary.json").read_text("utf-8")) | {"status": "finished"}
    (ended / "summary.json").write_text(json.dumps(summary), "utf-8")
    assert_draw_alike(request.getfixturevalue("resumed"), ended)


@for_each(["103ae72/stopped"])
def test_a_stopped_run_ends_like_one_that_was_never_stopped(resumed):
    assert_draw_alike(resumed, "scenario")


@for_each(["3b163e1/stopped"])
def test_a_stopped_hybrid_draws_what_it_drew_when_its_release_resumed_it(resumed):
    ink = load_file(DATA / "3b163e1/drawn.safetensors")["resumed"]
    assert_same_ink(load_model(resumed).draw("あい", seed=1), ink)


@for_each(["3b163e1/comparison"])
def test_resuming_tests_old_models_again_and_leaves_their_weights_alone(run, first_steps):
    written = {path: path.stat().st_mtime_ns for path in run.rglob("model.safetensors")}
    history = (run / "history.csv").read_bytes()
    results = compare.run(out=run, resume=True, jobs=1)
    assert not first_steps
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert (run / "history.csv").read_bytes() == history
    assert results.summary["ranked_by"] == "capacity"
    assert not any("0.1.0" in note for note in results.notes)
    assert "isr_predicted" not in results.table
    assert results.table["isr"].equals(evaluate.run(folders=run).table["isr"])


@for_each(COMPARISONS)
def test_a_comparison_takes_another_seed_and_trains_only_that(run, first_steps):
    lines = set(table_of(run)["label"])
    trained = files_in(run, "model.safetensors") | files_in(run, "last.ckpt")
    table = compare.run(out=run, resume=True, seeds=[0, 1], jobs=1).table
    assert len(first_steps) == len(lines)
    assert set(zip(table["label"], table["seed"], strict=True)) == {
        (line, seed) for line in lines for seed in (0, 1)
    }
    assert {name: (run / name).read_bytes() for name in trained} == trained
