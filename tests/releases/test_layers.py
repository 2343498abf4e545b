"""Saved state dicts and decoding states load, and stores give the outputs that they gave."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from tests.data import calls
from tests.helpers import DATA

GIVEN = load_file(DATA / "103ae72/inputs.safetensors")
SAVED = load_file(DATA / "103ae72/stores.safetensors")
SAVED |= load_file(DATA / "3b163e1/stores.safetensors")
STORES = sorted({name.split("/")[0] for name in SAVED})
SUBCLASSES = [
    f"my_classes.{name}" for name in ("Thresholded", "Squashed", "Opposite", "Negated", "Pessimist")
]
"""These derive from built-in stores. They give the same numbers, from a state of any layout."""

every_store = pytest.mark.parametrize("store", STORES)
every_kind = pytest.mark.parametrize("kind", calls.LAYERS)


def saved(*path):
    """The tensors under a path, by the rest of their names."""
    start = "/".join(path) + "/"
    found = {name.removeprefix(start): SAVED[name] for name in SAVED if name.startswith(start)}
    assert found, start
    return found


def assert_same(found, expected):
    assert_close(found, expected, rtol=1e-3, atol=1e-3)


@every_store
@every_kind
@torch.no_grad()
def test_a_context_memory_loads_and_goes_on_decoding(store, kind):
    layer = calls.context_memory(store, kind)
    layer.load_state_dict(saved(store, kind, "parameters"))
    assert_same(calls.layer_outputs(layer, GIVEN), saved(store, kind, "outputs"))
    if store in SUBCLASSES:
        state = calls.state_at_the_cut(layer, GIVEN)
    else:
        parts = saved(store, kind, "state")
        state = tuple(parts[place] for place in sorted(parts, key=int))
    assert_same(calls.decoded(layer, state, GIVEN), saved(store, kind, "decoded"))


@every_store
def test_a_weight_memory_loads_and_gives_the_same_output(store):
    layer = calls.weight_memory(store)
    layer.load_state_dict(saved(store, "mlp", "parameters"))
    assert_same(layer(GIVEN["x"][:, :3]), SAVED[f"{store}/mlp/output"])


@every_store
def test_a_store_recalls_what_it_recalled(store):
    assert_same(calls.recalls(store, GIVEN), saved(store, "recalls"))
    assert_same(calls.memory_reads(store, GIVEN), saved(store, "memory"))
