"""Stores with learned options and extra keys in the commands, and what a run says they learned."""

import html
import math
import statistics
import sys
from dataclasses import dataclass

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import TINY
from tests.stores.manual import DeltaProduct
from tests.stores.test_learned import OWN_STORES, Features, OwnSoftmax, every_own_store
from toyformer import ContextMemory, Store, learned, load_model
from toyformer.config import Recipe
from toyformer.demos import capacity, forgetting, interference, recall, weights
from toyformer.evaluation.learned_values import learned_values
from toyformer.runs.users_code import source_files
from toyformer.stores import name_of
from toyformer.tasks import make_task
from toyformer.tasks.base import load_recipe_glyphs
from toyformer.tasks.streaming import streamed_logits
from toyformer.train import compare, train


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("demo", [recall, interference, forgetting, weights, capacity])
def test_the_demos_measure_them(demo):
    options = {"charset": "kana", "memories": 8} | ({} if demo is weights else {"trials": 1})
    if demo is capacity:
        options = {"dims": [4], "limit": 32, "trials": 1}
    # A user's rule may depend on order, so its twin must be measured on the oldest memories too.
    softmax = "forgetting-attention:keep=1:beta=4"
    table = demo.run(stores=[*OWN_STORES, softmax, "delta:rate=0.5"], **options).table
    column = table["capacity" if demo is capacity else "isr"].groupby(table["store"])
    assert len(column) == len(OWN_STORES) + 2
    for mine, built_in in [(OwnSoftmax(), softmax), (DeltaProduct(), "delta:rate=0.5")]:
        found, expected = (column.get_group(name_of(s)).tolist() for s in (mine, built_in))
        assert found == pytest.approx(expected, rel=1e-2, abs=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@every_own_store
def test_a_trained_model_loads_and_streams(store, tiny):
    results = tiny(**{"model.context_store": store})
    model = load_model(results.folder)
    assert learned_values(model) == pytest.approx(results.summary["learned"])
    assert model.can_inspect() != isinstance(store, DeltaProduct | Features)
    (layer,) = model.transformer.layers(ContextMemory)
    if hasattr(store, "gate"):
        bare = store.with_options(**layer.store.values()).capacity(16)
        assert results.summary["capacity_predicted"] == pytest.approx(bare) != store.capacity(16)
    inputs = model.task.eval_batch("validation", 8, 4).inputs
    with torch.no_grad():
        streamed = streamed_logits(model.transformer, inputs, model.task.glyphs.pixels)
        assert_close(streamed, model.task.logits(model.transformer, inputs), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("task", ["context", "causal"])
def test_extra_projections_are_still_copies_after_an_orthogonal_start(task):
    model = {"context_store": name_of(DeltaProduct()), "width": 16, "orthogonal": True}
    recipe = Recipe(task=task, charset="kana", memories=[4], model=model)
    (layer,) = make_task(recipe, load_recipe_glyphs(recipe)).new_model().layers(ContextMemory)
    keys, values, inputs = layer.to_memories(torch.randn(1, 3, 16))
    assert torch.equal(inputs["key2"], keys) == layer.copy_queries
    assert torch.equal(inputs["value2"], values) == layer.copy_queries


def notebook_store(start):
    @dataclass(frozen=True)
    class Projected(Store):
        matrix: torch.Tensor = learned(lambda dim, value_dim: torch.randn(dim, dim))
        beta: float = learned(start)

        def recall(self, queries, keys, values):
            return (self.beta * queries @ self.matrix @ keys.mT).softmax(-1) @ values

    return Projected


def test_a_notebook_classs_saved_source_changes_with_its_start(monkeypatch):
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    sources = []
    for start in (1.0, 1.0, 2.0):
        cls = notebook_store(start)
        cls.__module__ = "__main__"
        sources.append(source_files(name_of(cls())))
    assert sources[0] == sources[1] != sources[2]


@pytest.mark.slow
def test_the_report_shows_the_seeds_mean_from_worker_processes():
    stores = [notebook_store(2.0)(), "gated-deltanet"]
    results = compare.run(**TINY, stores=stores, seeds=[0, 1], jobs=2, wandb={"mode": "disabled"})
    by_seed = [learned_values(load_model(results.folder / m)) for m in results.summary["members"]]
    page = html.unescape((results.folder / "report.html").read_text("utf-8"))
    for name, words in [
        ("beta", "beta = {:.4g}"),
        ("rate", "rate = {:.4g}"),
        ("keep.mean", "mean keep = {:.4g}"),
        ("matrix.std", "(standard deviation {:.3g})"),
    ]:
        key = f"blocks.0.context.{name}"
        first, second = (numbers[key] for numbers in by_seed if key in numbers)
        assert first != second
        assert words.format(statistics.fmean([first, second])) in page
    keep = next(x for n in by_seed if (x := n.get("blocks.0.context.keep.mean")))
    assert keep == pytest.approx(1 / (1 + math.exp(-4)), abs=0.01)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("mine", "built_in", "most_behind", "most_ahead"),
    [(OwnSoftmax(), "softmax", 0.01, 0.01), (DeltaProduct(), "delta", 0.02, 1)],
    ids=["softmax", "delta"],
)
def test_a_users_rule_keeps_up_with_the_built_in(mine, built_in, most_behind, most_ahead):
    found, expected = (
        train.run(model={"context_store": store}, wandb={"mode": "disabled"}).summary["test/score"]
        for store in (mine, built_in)
    )
    assert -most_behind <= found - expected <= most_ahead
