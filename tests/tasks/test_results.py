"""The main recipes reach the results that the manual reports. `make figures` trains them all."""

import pytest

from toyformer.train import evaluate, train

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


def test_a_trained_store_fills_up_where_it_is_predicted_to():
    summary = train.run(model={"context_store": "relu2"}).summary
    assert summary["half_identified"] >= 550
    assert summary["capacity"] == pytest.approx(summary["capacity_predicted"], 0.1)


def test_attention_draws_exactly_far_beyond_its_training():
    trained = train.run(config="long", memories=[4, 1024])
    assert trained.table["exact"].min() >= 0.99
    assert evaluate.run(folders=trained.folder, memories="64k").table["exact"].item() >= 0.995


@pytest.mark.parametrize(("store", "memories"), [("least-squares", 8), ("softmax+mamba2", 256)])
def test_the_stores_that_are_hardest_to_train_learn_causally(store, memories):
    """A quarter of the recipe's steps shows it, since the danger is that they never begin to."""
    model = {"context_store": store}
    results = train.run(config="causal", steps=220, memories=[memories], model=model)
    assert results.table["identified"].item() >= 0.9


def test_a_store_that_forgets_recalls_after_a_thousand_writes():
    model = {"context_store": "gated-deltanet"}
    results = train.run(config="overwrite", memories=[1024], model=model)
    assert results.table["identified"].item() >= 0.88


def test_an_mlp_holds_glyphs_in_its_weights():
    assert train.run(config="weights", memories=[256], steps=500).table["exact"].item() >= 0.99
