"""Every store, as a layer, gives on the device what it gives on the CPU."""

import copy
import itertools
from dataclasses import dataclass

import pytest
import torch
from torch.testing import assert_close

from tests.device import pretend
from tests.device.conftest import GPU
from toyformer import STORES, ContextMemory, GatedStore, WeightMemory

WIDTH = 16


def causal(layer, x, mask):
    return layer(x)


def stored(layer, x, mask):
    return layer(x, x.shape[1] - 5)


def masked(layer, x, mask):
    return layer(x, mask=mask) + layer(x, x.shape[1] - 5, mask=mask)


def decoded(layer, x, mask):
    prompt, state = layer.step(x[:, :-6])
    token, state = layer.step(x[:, -6:-5], state)
    rest, state = layer.step(x[:, -5:], state, mask[:, -5:])
    return torch.cat([prompt, token, rest], 1)


def left_padded(layer, x, mask):
    """The first row's padding is longer than a chunk, so a whole chunk has nothing to read."""
    mask = torch.arange(x.shape[1], device=x.device) >= torch.tensor([[66], [3]]).to(x.device)
    prompt, state = layer.step(x[:, :-2], None, mask[:, :-2])
    rest, state = layer.step(x[:, -2:], state)
    return layer(x, mask=mask) + torch.cat([prompt, rest], 1)


def weights(layer, x, mask):
    return torch.cat([layer.weights(x[:, :20]), layer.weights(x[:, :20], 15)], -1)


def output_and_gradient(use, layer, x, mask):
    """Return the output, and the gradients of the input and every parameter in one row."""
    x = x.detach().requires_grad_()
    output = use(layer, x, mask)
    assert output.device == x.device
    wanted = [x, *layer.parameters()]
    gradients = torch.autograd.grad(output.sin().sum(), wanted, allow_unused=True)
    gradient = torch.cat([each.cpu().flatten() for each in gradients if each is not None])
    return output.detach().cpu(), gradient


def assert_matches_cpu(layer, use, device, tokens=70, batch=2):
    """Compare the device with the CPU. 70 tokens are more than a chunk, and more than a window."""
    x = torch.randn(batch, tokens, WIDTH)
    mask = torch.arange(batch * tokens).view(batch, tokens) % 4 != 1
    moved = copy.deepcopy(layer).to(device)
    found = output_and_gradient(use, moved, x.to(device), mask.to(device))
    expected = output_and_gradient(use, layer, x, mask)
    for ours, cpus in zip(found, expected, strict=True):
        # As a whole, since a GPU's rounding may tip a single near tie the other way.
        assert_close((ours - cpus).norm() / cpus.norm(), torch.tensor(0.0), rtol=0, atol=0.01)


def context_layer(store, write_gate=False):
    return ContextMemory(store, WIDTH, heads=2, key_dim=8, write_gate=write_gate)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("use", "write_gate"),
    [
        (causal, False),
        (decoded, True),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                (causal, True),
                (decoded, False),
                *itertools.product([stored, masked, left_padded, weights], [False, True]),
            ]
        ),
    ],
)
@pytest.mark.parametrize("store", STORES)
def test_a_store_in_the_context(store, write_gate, use, device):
    assert_matches_cpu(context_layer(store, write_gate), use, device)


@pytest.mark.parametrize("store", [*STORES, "swiglu-untied"])
def test_a_store_in_the_weights(store, device):
    assert_matches_cpu(WeightMemory(store, WIDTH, 12, heads=2), causal, device)


@pytest.mark.long
@pytest.mark.parametrize("use", [causal, stored, decoded, left_padded])
@pytest.mark.parametrize("store", STORES)
def test_a_context_too_long_for_one_of_a_gpus_blocks(store, use, device):
    assert_matches_cpu(context_layer(store, write_gate=True), use, device, tokens=2100)


@pytest.mark.skipif(not GPU, reason="only a real GPU has a launch limit")
def test_a_window_over_more_chunks_than_cuda_can_launch_as_heads(device):
    # 128 sequences × 8 heads × 65 chunks are more than 65,535.
    layer = ContextMemory("window", WIDTH, heads=8, key_dim=8)
    assert_matches_cpu(layer, causal, device, tokens=65 * 64, batch=128)


@dataclass(frozen=True)
class MadeOnTheCpu(GatedStore):
    def gate(self, similarity):
        return similarity * torch.ones(similarity.shape[-1])


@dataclass(frozen=True)
class ThroughNumpy(GatedStore):
    def gate(self, similarity):
        return similarity * float(similarity.detach().numpy().max())


@dataclass(frozen=True)
class CpuGenerator(GatedStore):
    def gate(self, similarity):
        return similarity * torch.rand(1, generator=torch.Generator(), device=similarity.device)


@dataclass(frozen=True)
class InFloat64(GatedStore):
    def gate(self, similarity):
        return similarity.double().square().to(similarity.dtype)


@pytest.mark.parametrize(
    ("store", "message"),
    [(MadeOnTheCpu, "same device"), (ThroughNumpy, "numpy"), (CpuGenerator, "generator")],
)
def test_a_planted_fault_is_caught(store, message, device):
    assert_matches_cpu(context_layer(store()), causal, "cpu")
    with pytest.raises(Exception, match=message):
        assert_matches_cpu(context_layer(store()), causal, device)
    pretend.current.faults.clear()


def test_float64_is_a_fault_on_mps_alone(device):
    if not torch.ones(1, device=device).is_mps:
        assert_matches_cpu(context_layer(InFloat64()), causal, device)
        return
    with pytest.raises(Exception, match="float64"):
        assert_matches_cpu(context_layer(InFloat64()), causal, device)
    pretend.current.faults.clear()
