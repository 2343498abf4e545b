"""The recipes as they ship reach the results that the manual reports, with room for noise."""

import pytest

from toyformer.train import train


@pytest.mark.parametrize(
    ("store", "half_identified"),
    [("outer", 55), ("least-squares", 70), ("relu", 80), ("relu2", 550)],
)
def test_a_trained_store_fills_up_where_it_is_predicted_to(store, half_identified):
    summary = train.run(model={"context_store": store}).summary
    assert summary["half_identified"] >= half_identified
    assert summary["capacity"] == pytest.approx(summary["capacity_predicted"], 0.25)


def test_trained_attention_draws_exactly_at_every_load():
    table = train.run().table
    assert table["memories"].max() == 1024
    assert table["exact"].min() >= 0.98


def test_causal_attention_draws_exactly():
    assert train.run(config="causal", memories=[256]).table["exact"].item() >= 0.97


@pytest.mark.parametrize("store", ["least-squares", "relu2"])
def test_other_stores_learn_causally(store):
    results = train.run(config="causal", steps=600, memories=[8], model={"context_store": store})
    assert results.table["identified"].item() >= 0.9


@pytest.mark.parametrize(("store", "low", "high"), [("outer", 0, 0.1), ("relu2", 0.99, 1)])
def test_a_gate_lets_the_weights_hold_a_thousand_glyphs(store, low, high):
    results = train.run(config="weights", memories=[1024], model={"weight_store": store})
    assert low <= results.table["exact"].item() <= high
