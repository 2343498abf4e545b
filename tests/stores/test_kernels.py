"""Every kernel against its store's rule, and the rules against figures worked by hand."""

import os
import subprocess

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import TOYFORMER
from tests.stores.cases import (
    assert_same_with_gradients,
    both_ways,
    draw,
    draw_keep,
    every_store,
    store_for,
)
from toyformer import ContextMemory, Memory, make_store
from toyformer.stores.runtime import dispatch
from toyformer.stores.runtime.dispatch import backend_for


def with_and_without_kernels(compute, monkeypatch):
    fast = compute()
    monkeypatch.setattr(dispatch, "USE_KERNELS", False)
    return fast, compute()


@every_store
def test_each_store_has_a_kernel_and_the_switch_turns_it_off(name, monkeypatch):
    fast, plain = with_and_without_kernels(lambda: backend_for(make_store(name)), monkeypatch)
    assert ".kernels." in type(fast).__module__
    assert ".kernels." not in type(plain).__module__


@every_store
@both_ways
@pytest.mark.parametrize("given", [(), ("strength", "keep")], ids=len)
def test_values_and_gradients(name, causal, given, monkeypatch):
    q, k, v, s = draw(70, (2,))
    keep = draw_keep(s)
    inputs = {"strength": s * (s > 0.4), "keep": keep}
    keywords = {"causal": causal} | {key: inputs[key] for key in given}

    def compute():
        store = store_for(name)
        return torch.cat([store.recall(q, k, v, **keywords), store.weights(q, k, **keywords)], -1)

    fast, plain = with_and_without_kernels(compute, monkeypatch)
    assert_same_with_gradients(fast, plain, [q, k, v, s, keep])


@every_store
def test_a_layer_with_a_mask_decoding_and_memory(name, monkeypatch):
    torch.manual_seed(0)
    layer = ContextMemory(name, 8, heads=2, key_dim=3, write_gate=True).double()
    x, mask = torch.randn(2, 12, 8).double(), torch.rand(2, 12) < 0.7
    q, k, v, _ = draw(9, ())

    def compute():
        first, state = layer.step(x[:, :5], None, mask[:, :5])
        one, state = layer.step(x[:, 5:6], state)
        rest, _ = layer.step(x[:, 6:], state, mask[:, 6:])
        memory = Memory(store_for(name))
        memory.write(k[:4], v[:4])
        memory.write(k[4:], v[4:], keep=0.9)
        outputs = layer(x, mask=mask), layer(x, 7, mask=mask), first, one, rest, memory.read(q)
        return torch.cat([output.flatten() for output in outputs])

    fast, plain = with_and_without_kernels(compute, monkeypatch)
    assert_same_with_gradients(fast, plain, list(layer.parameters()))


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("outer", [1, 0.6]),
        ("relu2", [1, 0.36]),
        ("mamba2:keep=0.5", [0.5, 0.6]),
        ("delta", [1 - 0.6**2, 0.6]),
        ("gated-deltanet:keep=0.5", [0.5 * (1 - 0.6**2), 0.6]),
        ("least-squares", [1, 0]),
        ("softmax:beta=5", [0.8808, 0.1192]),  # 1 / (1 + e⁻²), and the rest
        ("window:size=1", [0, 1]),
        ("top-k:k=1", [1, 0]),
    ],
)
def test_the_rules_on_two_memories_worked_by_hand(name, weights, monkeypatch):
    monkeypatch.setattr(dispatch, "USE_KERNELS", False)
    keys = torch.tensor([[1, 0], [0.6, 0.8]])
    found = make_store(name).recall(keys[:1], keys, torch.eye(2))
    assert_close(found, torch.tensor([weights]).float(), rtol=0, atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("store", ["softmax", "gated-deltanet"])
def test_training_with_the_kernels_switched_off(store):
    command = [*TOYFORMER, "train", "--config", "smoke", "--model.context_store", store]
    subprocess.run(command, env=os.environ | {"TOYFORMER_KERNELS": "off"}, check=True)
