"""A user's whole module is compared with the stores on equal terms."""

import math
import shutil

import pytest
from torch import nn

from tests import twins
from tests.helpers import DATA, TINY
from toyformer import InputError
from toyformer.commands import report
from toyformer.train import compare, train

pytestmark = pytest.mark.usefixtures("undrawn")
STORES = ["my_classes.RunningMean", "outer"]


class NoKeyDim(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)


@pytest.fixture(autouse=True)
def my_classes(own_folder):
    shutil.copy(DATA / "my_classes.py", ".")


def test_a_module_needs_no_footnote_and_gets_no_dimension_that_it_did_not_take():
    stores = [NoKeyDim, *STORES]
    results = compare.run(**TINY, task="causal", stores=stores, jobs=1)
    assert not any("nn.Module" in note for note in results.notes)
    module, *others = results.table.groupby("label", sort=False)["dim"].first()
    assert math.isnan(module)
    assert others == [16, 16]


@pytest.mark.parametrize("setting", ["orthogonal", "head_start"])
@pytest.mark.parametrize("varied", [False, True])
def test_what_only_stores_get_is_refused_beside_a_module(setting, varied, tmp_path):
    flags = {"vary": {f"model.{setting}": [False, True]}} if varied else {f"model.{setting}": True}
    with pytest.raises(InputError, match=f"--no-model.{setting}"):
        compare.run(**TINY | flags, task="causal", stores=STORES, out="x")
    assert not list(tmp_path.glob("x/**/*.ckpt"))


def test_a_saved_comparison_that_favoured_stores_goes_on_with_a_note():
    settings = TINY | {"task": "causal", "model.orthogonal": True, "jobs": 1, "out": "x"}
    compare.run(**settings, stores=["outer"])
    for results in compare.run(**settings, stores=STORES, resume=True), report.run(folders="x"):
        (note,) = (note for note in results.notes if "nn.Module" in note)
        assert note.startswith(STORES[0])


def test_a_module_under_another_scenario_is_given_the_command_that_works():
    model = {"context_store": STORES[0]}
    with pytest.raises(InputError, match="needs --config causal --scenario overwrite"):
        train.run(**TINY, config="overwrite", model=model)
    results = train.run(**TINY, config="causal", scenario="overwrite", model=model)
    assert results.summary["scenario"] == "overwrite"


@pytest.mark.parametrize(("size", "noted"), [(8, True), (4, False)])
def test_a_model_that_is_narrower_than_its_glyphs_says_which_width_would_do(tiny, size, noted):
    assert any("Use --model.width 64 to" in note for note in tiny(size=size).notes) == noted


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    ("twin", "store"),
    [(twins.Outer, "outer"), (twins.Softmax, "softmax")],
    ids=["outer", "softmax"],
)
def test_a_module_ties_with_the_store_that_it_spells_out(twin, store):
    module, built_in = (
        train.run(config="causal", memories=[8, 64, 256], model={"context_store": layer})
        for layer in (twin, store)
    )
    assert module.summary["test/score"] == pytest.approx(built_in.summary["test/score"], abs=0.02)
    assert module.table["identified"][0] >= 0.95
