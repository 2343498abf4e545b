"""The two layers."""

import pytest
import torch
from torch.nn.functional import silu
from torch.testing import assert_close

from toyformer import STORES, ContextMemory, WeightMemory


@pytest.fixture
def tokens():
    return torch.randn(2, 70, 12, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", STORES)
def test_every_store_learns_in_both_slots(name, tokens):
    context = ContextMemory(name, 12, heads=3, key_dim=5, write_gate=True)
    weight = WeightMemory(name, 12, 20, heads=2, key_dim=4)
    output = weight(context(tokens) + context(tokens, memories=9))
    output.square().sum().backward()
    assert output.shape == tokens.shape
    for parameter_name, parameter in [*context.named_parameters(), *weight.named_parameters()]:
        assert 0 < parameter.grad.abs().sum() < torch.inf, parameter_name


@pytest.mark.parametrize("name", STORES)
def test_a_token_sees_only_the_past_or_only_the_memories(name, tokens):
    layer, changed = ContextMemory(name, 12).double(), tokens.double()
    changed[:, 30] += 1
    assert_close(layer(tokens.double())[:, :30], layer(changed)[:, :30])
    assert not torch.allclose(layer(tokens.double())[:, 31:], layer(changed)[:, 31:])
    assert_close(layer(tokens.double(), memories=30)[:, 31:], layer(changed, memories=30)[:, 31:])


def test_weight_memories_are_the_usual_mlps(tokens):
    mlp, glu = WeightMemory("relu", 12, 20), WeightMemory("swiglu-untied", 12, 20)
    assert_close(mlp(tokens), (tokens @ mlp.keys.T).relu() @ mlp.values)
    assert_close(glu(tokens), silu(tokens @ glu.gate_keys.T) * (tokens @ glu.keys.T) @ glu.values)


def test_a_layer_learns_only_the_options_left_unset():
    assert ContextMemory("softmax", 8).store.values() == {"beta": pytest.approx(10)}
    assert WeightMemory("softmax", 8, 8).store.values() == {"beta": 1}
    assert ContextMemory("softmax:beta=3", 8).store.values() == {}
