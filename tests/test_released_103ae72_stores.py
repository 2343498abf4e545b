"""The stores and layers of release 103ae72, and classes built on them, give what they gave."""

import shutil

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import toyformer
from tests.data import calls
from tests.helpers import DATA

GIVEN = load_file(DATA / "103ae72/inputs.safetensors")
SAVED = load_file(DATA / "103ae72/stores.safetensors")
STORES = sorted({name.split("/")[0] for name in SAVED})

every_store = pytest.mark.parametrize("store", STORES)
every_kind = pytest.mark.parametrize("kind", calls.LAYERS)


@pytest.fixture(autouse=True)
def users_classes(own_folder):
    shutil.copy(DATA / "my_classes.py", ".")


def saved(*path):
    """The tensors under a path, by the rest of their names."""
    start = "/".join(path) + "/"
    found = {name.removeprefix(start): SAVED[name] for name in SAVED if name.startswith(start)}
    assert found, start
    return found


def assert_same(found, expected):
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def loaded(store, kind):
    layer = calls.context_memory(store, kind)
    layer.load_state_dict(saved(store, kind, "parameters"))
    return layer


def test_no_store_has_gone():
    built_in = {name for name in STORES if ":" not in name and "." not in name}
    assert len(built_in) == 21
    assert built_in <= set(toyformer.STORES)


@every_store
@every_kind
def test_a_state_dict_loads_and_gives_the_same_outputs(store, kind):
    assert_same(calls.layer_outputs(loaded(store, kind), GIVEN), saved(store, kind, "outputs"))


@every_store
@every_kind
@torch.no_grad()
def test_decoding_goes_on_from_a_saved_state(store, kind):
    layer = loaded(store, kind)
    parts = saved(store, kind, "state")
    state = tuple(parts[place] for place in sorted(parts, key=int))
    expected = saved(store, kind, "decoded")
    assert_same(calls.decoded(layer, state, GIVEN), expected)
    assert_same(calls.decoded(layer, calls.state_at_the_cut(layer, GIVEN), GIVEN), expected)


@every_store
def test_a_weight_memory_loads_and_gives_the_same_output(store):
    layer = calls.weight_memory(store)
    layer.load_state_dict(saved(store, "mlp", "parameters"))
    assert_same(layer(GIVEN["x"][:, :3]), SAVED[f"{store}/mlp/output"])


@every_store
def test_recall_and_weights(store):
    assert_same(calls.recalls(store, GIVEN), saved(store, "recalls"))


@every_store
def test_memory(store):
    assert_same(calls.memory_reads(store, GIVEN), saved(store, "memory"))


@every_store
def test_state_sizes_and_predictions(store):
    expected = saved(store, "predictions")
    assert_close(calls.predictions(store), expected, rtol=1e-4, atol=0, equal_nan=True)
