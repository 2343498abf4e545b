"""A user's `RecurrentStore`: its rule alone gives all that a built-in store has."""

from dataclasses import dataclass
from typing import ClassVar

import pytest
import torch
from torch.testing import assert_close

from tests.stores.cases import assert_same_with_gradients, causal_or_not, random_inputs, random_keep
from toyformer import ContextMemory, InputError, Memory, PerChannel, RecurrentStore, make_store


class GatedDelta(RecurrentStore):
    token_inputs: ClassVar = {"keep": 4.0}

    def write(self, W, key, value, strength=1.0, keep=1.0):
        W = keep * W
        return W + strength * torch.outer(key, value - key @ W)


class Channels(RecurrentStore):
    token_inputs: ClassVar = {"channel_keep": PerChannel(4.0)}

    def write(self, W, key, value, channel_keep=1.0):
        W = (channel_keep * W.T).T
        W += torch.outer(key, value)
        return W


class Momentum(RecurrentStore):
    """It moves on even with a strength of 0, and its state has parts of three ranks."""

    learns_start: ClassVar = True

    def start(self, dim, value_dim):
        return torch.zeros(dim, value_dim), torch.ones(value_dim), torch.tensor(1.0)

    def write(self, state, key, value, strength=1.0):
        W, speed, count = state
        speed = 0.5 * speed + strength * value
        return W + torch.outer(key, speed), speed, count + 1

    def read(self, state, query):
        return (query @ state[0] / state[2]).tanh()


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 11, 8)


@causal_or_not
def test_it_matches_the_built_in(causal):
    q, k, v, s = random_inputs(20)
    keywords = {"causal": causal, "strength": s, "keep": (keep := random_keep(s))}
    mine, built_in = GatedDelta(), make_store("gated-deltanet")
    found, expected = (store.recall(q, k, v, **keywords) for store in (mine, built_in))
    assert_same_with_gradients(found, expected, [q, k, v, s, keep])
    assert_close(mine.weights(q, k, **keywords), built_in.weights(q, k, **keywords))
    assert mine.state_size(1000, 5, 7) == 35


def test_a_layer_starts_it_as_it_starts_the_built_in(x):
    layers = []
    for store in (GatedDelta(), "gated-deltanet:rate=1"):
        torch.manual_seed(0)
        layers.append(ContextMemory(store, 8, heads=2, write_gate=True))
    assert_close(*(layer.state_dict() for layer in layers))
    assert_close(*(layer(x) for layer in layers))


@pytest.mark.parametrize("store", [GatedDelta(), Channels(), Momentum()], ids=repr)
@pytest.mark.parametrize("write_gate", [False, True])
def test_masks_decoding_and_learning(store, write_gate, x):
    layer = ContextMemory(store, 8, heads=2, key_dim=3, write_gate=write_gate)
    real = torch.arange(11) % 3 != 1
    mask, expected = real.expand(2, -1), layer(x[:, real])
    first, state = layer.step(x[:, :4], None, mask[:, :4])
    _, after_padding = layer.step(x[:, 4:5], state, mask[:, 4:5])
    assert_close(after_padding, state, rtol=0, atol=0)
    rest, _ = layer.step(x[:, 4:], state, mask[:, 4:])
    assert_close(torch.cat([first, rest], 1)[:, real], expected)
    assert_close(layer(x, mask=mask)[:, real], expected)
    assert_close(layer(x, 6, mask=mask)[:, real], layer(x[:, real], 4))
    assert sum(part.numel() for part in state) == 2 * 2 * store.state_size(4, 3, 4)
    expected.square().sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())


def test_a_layer_learns_a_keep_for_each_channel_and_a_start():
    assert ContextMemory(Channels(), 8, heads=2, key_dim=3).gates["channel_keep"].bias.shape == (6,)
    start = ContextMemory(Momentum(), 8, heads=2, key_dim=3).store.start
    assert [part.shape for part in start] == [(3, 4), (4,), ()]


def test_a_write_with_no_strength_is_taken_that_share_of_the_way():
    q, k, v, s = random_inputs(9)
    expected = make_store("outer").recall(q, k, v, strength=s)
    assert_close(Channels().recall(q, k, v, strength=s), expected)


def test_memory_takes_the_stores_own_inputs():
    q, k, v, _ = random_inputs(9, ())
    memory, keeps = Memory(Channels()), random_keep(k).detach()
    memory.write(k[:8], v[:8], channel_keep=keeps[:8])
    memory.write(k[8], v[8], channel_keep=0.5)
    keeps[8] = 0.5
    assert_close(memory.read(q), Channels().recall(q, k, v, channel_keep=keeps))


def test_a_subclass_with_its_own_write_gets_neither_its_parents_kernel_nor_its_prediction():
    @dataclass(frozen=True)
    class Doubled(type(make_store("delta"))):
        def write(self, W, key, value):
            return W + 2 * torch.outer(key, value)

    q, k, v, _ = random_inputs(9)
    assert_close(Doubled().recall(q, k, v), 2 * q @ k.mT @ v)
    assert Doubled().predicted_isr(10, 5) == pytest.approx(torch.nan, nan_ok=True)


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({}, r"Mine must define write"),
        ({"write": lambda self, W, k, v: W.T}, r"Mine.write must return.*\(5, 7\), not \(7, 5\)"),
        ({"write": lambda self, W, k, v: None}, r"Mine.write must return.*not a NoneType"),
        ({"write": lambda self, W, k, v: W if k[0] > 0 else -W}, r"Mine cannot be run on a batch"),
        ({"write": lambda self, W, k, v: W * k[0].item()}, r"Mine cannot be run on a batch"),
        (
            {"write": lambda self, W, k, v: W, "read": lambda self, W, q: q},
            r"Mine.read must return",
        ),
    ],
)
def test_a_faulty_rule_is_named(methods, cause):
    q, k, v, _ = random_inputs(4)
    with pytest.raises(InputError, match=cause):
        type("Mine", (RecurrentStore,), methods)().recall(q, k, v)


def test_an_input_that_the_rule_lacks_or_of_the_wrong_shape_is_named():
    q, k, v, s = random_inputs(4)
    with pytest.raises(InputError, match=r"Channels.write must take the keyword keep"):
        Channels().recall(q, k, v, keep=s)
    with pytest.raises(InputError, match=r"channel_keep must be a tensor of shape \(..., 4, 5\)"):
        Channels().recall(q, k, v, channel_keep=s)


@pytest.mark.long
@pytest.mark.parametrize("store", [GatedDelta(), Channels(), Momentum()], ids=repr)
def test_its_layer_compiles_and_exports(store, x):
    layer = ContextMemory(store, 8, heads=2, key_dim=3, write_gate=True)
    torch.compiler.reset()
    assert_close(torch.compile(layer, backend="aot_eager", fullgraph=True)(x), layer(x))
    assert_close(torch.export.export(layer, (x,)).module()(x), layer(x))
