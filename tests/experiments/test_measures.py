"""The ISR and the capacity of bare stores, against the formulas."""

import numpy as np
import pytest
import torch

from toyformer.data.keys import load_keys
from toyformer.demos import capacity, interference
from toyformer.evaluation.isr import measure_isr, output_angles
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Setup

pytestmark = pytest.mark.usefixtures("undrawn")

CAPACITIES_AT_64 = {
    "outer": 65,
    "least-squares": 128,
    "relu2": 2817,
    "window": 64,
    "forgetting-attention": 336,
    "mesanet": 75,
    "mamba2": 35,
    "delta": 31,
    "gated-deltanet": 24,
}


@pytest.mark.slow
def test_the_bare_capacities_are_those_of_the_oldest_memories():
    table = capacity.run(stores=list(CAPACITIES_AT_64), dims=[64]).table.set_index("store")
    assert table["capacity"].to_dict() == pytest.approx(CAPACITIES_AT_64, 0.1)
    assert table["capacity_predicted"].to_dict() == pytest.approx(CAPACITIES_AT_64, abs=1)
    assert (table["capacity_error"] < 0.1 * table["capacity"]).all()


def test_the_search_finds_a_cliff_between_two_doublings():
    (row,) = capacity.run(stores="window:size=100", dims=[64], trials=4).table.itertuples()
    assert (row.capacity, row.capacity_predicted) == (100, 100)


def predicted_over_measured(stores, memories, **options):
    """Recalls within a trial are few and alike at a small M, so that takes more trials."""
    ratios = {name: [] for name in stores}
    for count in memories:
        setup = Setup(stores, trials=max(16, 2048 // count), **options)
        for name, (isr,) in isr_curves(setup, [count]).items():
            ratios[name].append(setup.row(name, count, isr)["isr_predicted"] / isr.value)
    return ratios


@pytest.mark.parametrize("dim", [16, 64])
def test_a_gates_line_predicts_the_median(dim):
    stores = ["relu3", "softmax", "softmax:beta=16"]
    for name, ratios in predicted_over_measured(stores, [4, 16, 64, 256, 1024], dim=dim).items():
        np.testing.assert_allclose(ratios, 1, rtol=0.25, err_msg=name)


@pytest.mark.long
@pytest.mark.parametrize("prepare", ["raw", "centred"])
def test_the_line_predicts_the_median_under_gpt2s_embeddings(prepare):
    keys = load_keys("hf://openai-community/gpt2/model.safetensors", "wte.weight", prepare=prepare)
    counts = [4, 16, 64, 256, 1024]
    ratios = predicted_over_measured(["relu2", "softmax"], counts, dim=keys.dim, keys=keys)
    np.testing.assert_allclose(ratios["relu2"], 1, rtol=0.25)
    assert 1 / 3 < min(ratios["softmax"]) <= max(ratios["softmax"]) < 3


def test_a_store_that_forgets_is_measured_and_predicted_at_its_oldest_memories():
    table = interference.run(stores=["mamba2", "delta"], memories=[8, 32], dim=32).table
    np.testing.assert_allclose(table["isr"], table["isr_predicted"], rtol=0.15)


def test_the_angle_of_an_output_gives_the_isr_and_its_error():
    rng = torch.Generator().manual_seed(0)
    targets, noise = torch.randn(2, 200, 256, 64, generator=rng)
    repeats = map(output_angles, 7 * (targets + 2 * noise), targets)
    values, errors = np.transpose([measure_isr([angles]) for angles in repeats])
    assert values.mean() == pytest.approx(2, 0.02)
    assert errors.mean() == pytest.approx(values.std(), 0.15)
