"""The ISR of a model's drawings, and the capacity that is read off its curve."""

import math
import shutil

import pytest
import torch

from tests.helpers import DATA
from toyformer.config import Recipe
from toyformer.data.glyphs import load_glyph_set
from toyformer.evaluation.capacity import read_capacity
from toyformer.evaluation.evaluate import evaluate_curves
from toyformer.evaluation.isr import ISR, MAX_ISR, measure_isr, output_angles
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.reporting.tables import ranking_table
from toyformer.tasks import make_task
from toyformer.train import compare, evaluate, train

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([0.1, 0.5, 2], 16 + 48 * 0.75 / 3.75),  # The square of the ISR is interpolated.
        ([0.1, 1, 2], 16),
        ([0, 2, 0.5], 7),  # The first crossing counts.
        ([0.1, 0.5, MAX_ISR], 16),
        ([0.1, 0.5, 0.9], math.inf),
        ([1.1, 2, 4], -math.inf),
        ([MAX_ISR] * 3, -math.inf),
    ],
)
def test_a_capacity_is_read_off_between_two_tested_points(curve, expected):
    found = read_capacity([4, 16, 64], [ISR(value, 0.01) for value in curve])
    assert found.value == pytest.approx(expected)


def test_a_capacitys_error_is_how_far_the_errors_of_the_isr_move_it():
    def capacity(before, after):
        return read_capacity([16, 64], [ISR(before, 0.002), ISR(after, 0.003)])

    found = capacity(0.7, 1.5)
    moves = capacity(0.702, 1.5).value - found.value, capacity(0.7, 1.503).value - found.value
    assert found.error == pytest.approx(math.hypot(*moves), 0.01)


@pytest.mark.parametrize("ink", [0, 0.8, 1, 1.2, math.nan])
def test_a_drawing_that_is_always_the_same_has_no_signal(ink):
    """Most Han glyphs are a little darker than their mean, so a dark blur leans towards them."""
    glyphs = load_glyph_set(Recipe())
    targets = (glyphs.pixels[:4096] - glyphs.mean).flatten(1)
    drawn = ((ink - 1) * glyphs.mean).flatten().expand_as(targets)
    assert measure_isr([output_angles(drawn, targets)]).value == MAX_ISR
    assert measure_isr([output_angles(drawn.nan_to_num() + targets / 50, targets)]).value < 100


@pytest.mark.slow
def test_a_model_that_ignores_its_memories_has_no_signal():
    settings = {"memories": [4, 64, 1024], "model": {"context_store": "none", "width": 32}}
    trained = train.run(**settings, steps=100, lr=0.01)
    assert trained.table["isr"].tolist() == [MAX_ISR] * 3
    assert trained.summary["capacity"] == -math.inf
    task = make_task(Recipe(**settings))
    with torch.no_grad():
        untrained = evaluate_curves(TrainedModel(task.new_model(), task), "test", 4096)
    assert untrained["isr"].tolist() == [MAX_ISR] * 3


@pytest.mark.slow
def test_a_capacity_below_the_test_is_only_a_bound(smoke_comparison):
    results = evaluate.run(folders=smoke_comparison.folder / "outer", memories=["4k", "8k"])
    header, (row,) = ranking_table(results)
    assert (header[1], row[1]) == ("capacity", "< 4,096")


@pytest.mark.slow
def test_a_causal_model_and_a_module_each_get_a_curve():
    shutil.copy(DATA / "my_classes.py", ".")
    stores = ["softmax", "my_classes.RunningMean"]
    learning = {"steps": 120, "lr": 0.01, "batch": 64, "train_memories": 2, "model.width": 64}
    results = compare.run(**learning, task="causal", memories=[2, 8], stores=stores, jobs=1)
    assert results.summary["ranked_by"] == "capacity"
    for store in stores:
        few, many = results.table["isr"][results.table["store"] == store]
        assert 0 < few < min(many, 10)


@pytest.mark.slow
def test_a_weights_model_gets_a_bound_and_its_line_a_curve():
    sizes = {"steps": 100, "lr": 0.01, "model.width": 8, "model.weight_memories": 4}
    results = compare.run(
        config="weights", charset="kana", stores="outer", memories=[8, 128], jobs=1, **sizes
    )
    few, many = results.table["isr"]
    assert few < 1 < many < 10
    assert 8 < results.summary["ranking"][0]["capacity"] < 128
    bounds = [evaluate.run(folders=results.folder / name) for name in results.summary["members"]]
    assert {ranking_table(bound).rows[0][1] for bound in bounds} == {"> 8", "< 128"}


def test_under_another_scenario_the_score_ranks_and_comes_first(tiny):
    results = tiny(scenario="recent")
    assert results.summary["ranked_by"] == "score"
    assert ranking_table(results).header[1:3] == ["score", "capacity"]
