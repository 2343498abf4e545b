"""A user's recurrent rule in the commands, whether or not its recall is a weighted sum."""

from typing import ClassVar

import numpy as np
import pytest
import torch

from tests.helpers import TINY
from tests.stores.test_recurrent import Channels, GatedDelta, Momentum
from toyformer import InputError, RecurrentStore, load_model, make_store
from toyformer.config import Recipe
from toyformer.demos import capacity, forgetting, interference, recall, weights
from toyformer.stores.runtime.recall_weights import is_weighted_sum
from toyformer.tasks import make_task
from toyformer.train import compare, evaluate, train

FEW = {"charset": "kana", "memories": 8}


class Ttt(RecurrentStore):
    """The manual's rule, which trains a small MLP as it writes."""

    learns_start = True

    def start(self, dim, value_dim):
        first = torch.randn(dim, 4 * dim, generator=torch.Generator().manual_seed(0))
        return first, torch.zeros(4 * dim, value_dim)

    def read(self, state, query):
        return torch.nn.functional.gelu(query @ state[0]) @ state[1] / len(query) ** 0.5

    def write(self, state, key, value):
        gradients = torch.func.grad(lambda s: (self.read(s, key) - value).square().sum())(state)
        return state[0] - 0.001 * gradients[0], state[1] - 0.1 * gradients[1]


class Latest(RecurrentStore):
    """Each row of W keeps the value that was written to it hardest, which is no weighted sum."""

    token_inputs: ClassVar = {"keep": 4.0}

    def write(self, W, key, value, keep=1.0):
        written = torch.outer(key, value)
        return torch.where(written.abs() > W.abs(), written, keep * W)


@pytest.mark.parametrize(
    ("store", "expected"),
    [(GatedDelta(), True), (Channels(), True), (Latest(), False), (Momentum(), False)],
    ids=repr,
)
def test_a_weighted_sum_is_found_by_trying(store, expected):
    assert is_weighted_sum(store, 5, 7, torch.zeros(())) is expected


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("demo", [recall, interference, forgetting, weights])
def test_a_rule_is_measured_as_the_built_in_is(demo):
    trials = {} if demo is weights else {"trials": 2}
    table = demo.run(stores=[GatedDelta(), "delta"], **FEW, **trials).table
    mine, built_in = (rows["isr"].tolist() for _, rows in table.groupby("store", sort=False))
    assert mine == pytest.approx(built_in, rel=1e-3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("demo", [recall, interference, forgetting, weights])
def test_with_no_weights_the_isr_comes_from_the_recall(demo):
    trials = {} if demo is weights else {"trials": 8}
    results = demo.run(stores=[Latest(), "outer"], **FEW, **trials)
    assert results.table["isr"].between(0, 10).all()
    assert sum("has no weights to plot" in note for note in results.notes) == (demo is weights)


@pytest.mark.usefixtures("undrawn")
def test_with_no_weights_the_picture_is_the_real_recall():
    class Blank(RecurrentStore):
        def write(self, W, key, value):
            return W + torch.outer(key, value)

        def read(self, W, query):
            return (query @ W).clamp(max=0) - 1

    for demo in (recall, forgetting):
        results = demo.run(stores=[Blank()], trials=1, **FEW)
        assert not np.any(results.pictures["recalled/Blank"])
        assert not results.table["exact"].any()
    assert capacity.run(stores=[Blank()], dims=[4], limit=16).table["capacity"].item() == 0


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("task", ["context", "causal"])
def test_rules_in_comparisons_hybrids_and_states(task, monkeypatch):
    latest, momentum = (f"{cls.__module__}.{cls.__name__}" for cls in (Latest, Momentum))
    stores = [latest, f"{momentum}+softmax", momentum]
    trained = compare.run(
        **TINY, task=task, scenario="needles", stores=stores, states=[200], jobs=1
    )
    assert len(trained.summary["ranking"]) == 3
    assert trained.table["isr"].notna().all()
    monkeypatch.setattr("toyformer.tasks.context.STREAM_CHUNK", 8)
    again = evaluate.run(folders=trained.folder, memories=[16]).table
    assert again[["isr", "identified"]].notna().all(axis=None)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_nonlinear_rule_has_an_isr_both_bare_and_trained():
    bare = interference.run(stores=[Ttt()], memories=[4], dim=16, trials=32)
    trained = train.run(
        config="smoke", model={"context_store": Ttt()}, memories=[4], train_memories=4, steps=50
    )
    for results in (bare, trained):
        assert 0 < results.table["isr"].item() < 10


@pytest.mark.usefixtures("undrawn")
def test_a_users_own_formula_is_the_line_that_is_drawn():
    class Pessimist(type(make_store("relu"))):
        def predicted_isr(self, *sizes, **options):
            return 2 * super().predicted_isr(*sizes, **options)

    table = interference.run(stores=[Pessimist(), "relu"], memories=[8], trials=1).table
    assert table["isr_predicted"][0] == 2 * table["isr_predicted"][1]


def test_a_models_forgetting_says_what_was_trained_and_what_was_tested(tiny):
    folder = tiny(scenario="needles").folder
    title = forgetting.run(run=folder, memories=8, ages=[0, 4], trials=4).figures["curves"].title
    assert "trained on the scenario needles; tested on random keys" in " ".join(title.split())


@pytest.mark.usefixtures("undrawn")
def test_a_faulty_rule_is_refused_before_training(tiny, tmp_path):
    class Shrinking(RecurrentStore):
        def write(self, W, key, value):
            return W[1:]

    with pytest.raises(InputError, match=r"Shrinking.write must return a state of the shape"):
        tiny(model={"context_store": Shrinking()}, out=tmp_path / "x")
    assert not (tmp_path / "x" / "config.yaml").exists()


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("task", "write_gate", "expected"),
    [
        ("context", None, False),
        ("context", True, True),
        ("causal", None, True),
        ("causal", False, False),
    ],
)
def test_the_write_gate(tiny, task, write_gate, expected):
    model = load_model(tiny(task=task, model={"write_gate": write_gate}).folder)
    assert (model.transformer.blocks[0].context.strength is not None) == expected


@pytest.mark.slow
def test_where_a_trained_model_forgets():
    model = {"context_store": make_store("window:size=4")}
    folder = train.run(config="smoke", model=model, train_memories=4, memories=[4]).folder
    results = forgetting.run(run=folder, memories=8, ages=[0, 3, 4], trials=200)
    assert (results.table["isr"] < 1e9).tolist() == [True, True, False]
    assert {"grid.png", "curves.png", "animation.gif"} <= set(results.summary["files"])
    with pytest.raises(InputError, match="no age"):
        forgetting.run(
            run=train.run(config="weights", charset="kana", memories=[4], steps=2).folder
        )


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--model.write_gate", True),
        ("--no-model.write_gate", False),
        ("--model.write_gate=False", False),
    ],
)
def test_the_write_gate_as_a_flag(flag, expected):
    assert train.run.parse([flag]) == {"model.write_gate": expected}


@pytest.mark.parametrize("task", ["context", "causal"])
def test_a_rule_gets_the_same_start_as_the_built_in(task):
    stores = GatedDelta(), "gated-deltanet:rate=1"
    recipes = [Recipe(task=task, charset="kana", model={"context_store": s}) for s in stores]
    torch.testing.assert_close(*(make_task(recipe).new_model().state_dict() for recipe in recipes))
