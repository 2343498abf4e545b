"""The main recipes reach the results that the manual reports. `make figures` trains them all."""

import math
from collections import Counter

import numpy as np
import pytest

from tests.layer_capacity import layer_capacity
from toyformer import load_model
from toyformer.evaluation.evaluate import evaluate_curves
from toyformer.evaluation.ranking import assign_ranks, rank_runs
from toyformer.train import evaluate, train

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


@pytest.mark.parametrize(
    ("store", "capacity", "layers_own", "half_identified"),
    [
        ("relu2", 210, 188, 550),
        pytest.param("outer", 23, 17, 0, marks=pytest.mark.long),
        pytest.param("least-squares", 36, 33, 70, marks=pytest.mark.long),
        pytest.param("relu", 38, 33, 0, marks=pytest.mark.long),
        pytest.param("softmax", math.inf, None, 0, marks=pytest.mark.long),
    ],
)
def test_the_default_models_capacities(store, capacity, layers_own, half_identified):
    """A whole model beats its bare store, but its layer's own weights follow the law."""
    results = train.run(model={"context_store": store})
    summary = results.summary
    assert summary["capacity"] == pytest.approx(capacity, 0.15)
    assert summary["half_identified"] >= half_identified
    if layers_own is None:  # Softmax never fills, and its curve must rise without jumps.
        isr, error = results.table["isr"], results.table["isr_error"]
        assert (isr.diff() / np.hypot(error, error.shift())).min() > -3
        assert isr.pct_change().max() <= 0.5
        # The table's points have errors of up to 8%, so it takes more recalls to see a fall of 10%.
        precise = evaluate_curves(load_model(results.folder), "test", recalls=2**14)
        assert precise["isr"].pct_change().dropna().between(-0.1, 0.5).all()
    else:
        measured = layer_capacity(load_model(results.folder))
        assert measured == pytest.approx(layers_own, 0.05)
        assert measured == pytest.approx(summary["capacity_predicted"], 0.1)


@pytest.mark.long
def test_a_trained_window_holds_its_size():
    assert 16 <= train.run(model={"context_store": "window"}).summary["capacity"] <= 18


@pytest.mark.long
@pytest.mark.parametrize("store", ["outer", "relu2"])
def test_the_errors_cover_the_spread_of_seeds(store):
    runs = [train.run(model={"context_store": store}, seed=seed) for seed in range(5)]
    rows = [rank_runs([run]).summary["ranking"][0] for run in runs]
    for ranked_by in ("capacity", "score"):
        ranks = Counter(row["rank"] for row in assign_ranks(rows, ranked_by))
        assert max(ranks.values()) >= 4, ranked_by


def test_attention_draws_exactly_far_beyond_its_training():
    trained = train.run(config="long", memories=[4, 1024])
    assert trained.table["exact"].min() >= 0.99
    assert evaluate.run(folders=trained.folder, memories="64k").table["exact"].item() >= 0.995


@pytest.mark.parametrize(("store", "memories"), [("least-squares", 8), ("softmax+mamba2", 256)])
def test_the_stores_that_are_hardest_to_train_learn_causally(store, memories):
    """A short run is enough, since the danger is that they never start to learn."""
    model = {"context_store": store}
    results = train.run(config="causal", steps=220, memories=[memories], model=model)
    assert results.table["identified"].item() >= 0.9


@pytest.mark.long
@pytest.mark.parametrize(("store", "memories"), [("least-squares", 8), ("softmax+mamba2", 1024)])
def test_the_whole_causal_recipe_brings_them_to_recall(store, memories):
    results = train.run(config="causal", memories=[memories], model={"context_store": store})
    assert results.table["identified"].item() >= 0.95


@pytest.mark.long
@pytest.mark.parametrize("seed", [2, 5])
def test_least_squares_leaves_its_plateau_in_the_causal_recipe(seed):
    """With a shorter curriculum and a lower learning rate, these seeds stall under 0.3."""
    model = {"context_store": "least-squares"}
    results = train.run(config="causal", memories=[8, 64, 256], seed=seed, model=model)
    assert results.summary["val/score"] >= 0.38


@pytest.mark.long
@pytest.mark.parametrize(
    ("recipe", "store"), [("overwrite", "gated-deltanet"), ("recent", "mamba2")]
)
def test_a_store_that_forgets_recalls_after_a_thousand_writes(recipe, store):
    results = train.run(config=recipe, memories=[1024], model={"context_store": store})
    assert results.table["identified"].item() >= 0.88


def test_an_mlp_holds_glyphs_in_its_weights():
    assert train.run(config="weights", memories=[256], steps=500).table["exact"].item() >= 0.99


@pytest.mark.long
@pytest.mark.parametrize(("store", "low", "high"), [("outer", 0, 0.1), ("relu2", 0.99, 1)])
def test_a_gate_lets_the_weights_hold_a_thousand_glyphs(store, low, high):
    results = train.run(config="weights", memories=[1024], model={"weight_store": store})
    assert low <= results.table["exact"].item() <= high


@pytest.mark.long
@pytest.mark.parametrize(
    ("recipe", "store", "low", "high"),
    [
        ("needles", "mamba2", 0.95, 1),
        ("needles", "window", 0, 0.1),
        ("overwrite", "kda", 0.92, 1),
        ("overwrite", "softmax-rope", 0.5, 1),
    ],
)
def test_needles_channels_and_positions_after_a_thousand_writes(recipe, store, low, high):
    results = train.run(config=recipe, memories=[1024], model={"context_store": store})
    assert low <= results.table["identified"].item() <= high
