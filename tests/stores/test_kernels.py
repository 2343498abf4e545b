"""Every kernel against its store's rule, and the rules against figures worked by hand."""

import os
import subprocess

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import TOYFORMER
from tests.stores.cases import (
    assert_same_with_gradients,
    causal_or_not,
    every_store,
    random_inputs,
    random_keep,
    store_for,
)
from toyformer import ContextMemory, GatedStore, Memory, RecurrentStore, load_model, make_store
from toyformer.stores.kernels import blocks
from toyformer.stores.runtime import dispatch


def with_and_without_kernels(compute, monkeypatch):
    fast = compute()
    monkeypatch.setattr(dispatch, "USE_KERNELS", False)
    return fast, compute()


class OperationCounter(TorchDispatchMode):
    operations = 0
    largest_tensor = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.operations += 1
        if torch.is_tensor(result):
            self.largest_tensor = max(self.largest_tensor, result.numel())
        return result


@every_store
def test_each_store_has_a_kernel_and_the_switch_turns_it_off(name, monkeypatch):
    """A kernel avoids a recurrent rule's loop over tokens, or a list rule's matrix of weights."""
    monkeypatch.setattr(blocks, "CPU_BLOCK_SIZE", 2**12)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 32)
    tokens, store = 128, store_for(name)
    q, k, v, _ = random_inputs(tokens, ())

    def count_operations():
        with OperationCounter() as counter:
            store.recall(q, k, v, causal=True)
        return counter

    fast, plain = with_and_without_kernels(count_operations, monkeypatch)
    if isinstance(store, RecurrentStore):
        assert 2 * fast.operations < plain.operations
    else:
        assert fast.largest_tensor < tokens**2 <= plain.largest_tensor


def test_a_users_attributes_called_kernel_and_formula_are_its_own():
    class Mine(GatedStore):
        formula = "s²"

        def kernel(self, similarity):
            return similarity.relu() ** 2

        def gate(self, similarity):
            return self.kernel(similarity)

    q, k, v, _ = random_inputs(9)
    assert_close(Mine().recall(q, k, v), make_store("relu2").recall(q, k, v))
    assert Mine().predicted_isr(50, 8) == make_store("relu2").predicted_isr(50, 8)


@every_store
@causal_or_not
@pytest.mark.parametrize("given", [(), ("strength", "keep")], ids=len)
def test_values_and_gradients(name, causal, given, monkeypatch):
    q, k, v, s = random_inputs(70, (2,))
    keep = random_keep(s)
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
    q, k, v, _ = random_inputs(9, ())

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
def test_training_with_the_kernels_switched_off(store, tmp_path):
    command = [*TOYFORMER, "train", "--config", "smoke", "--model.context_store", store]
    drawings = []
    for switch in ("on", "off"):
        environment = os.environ | {"TOYFORMER_KERNELS": switch}
        subprocess.run([*command, "--out", tmp_path / switch], env=environment, check=True)
        drawings.append(load_model(tmp_path / switch).draw("あい", seed=1))
    assert_close(*drawings, rtol=0, atol=1e-2)
