"""Users' rules that do what no built-in one does."""

import math
from typing import ClassVar

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from tests.stores.cases import assert_same_with_gradients, causal_or_not, random_inputs
from tests.stores.manual import Attention, InverseDistance, Ttt
from toyformer import ContextMemory, GatedStore, InputError, Memory, RecurrentStore, make_store
from toyformer.stores.kernels import blocks
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.streaming import streamed_recall


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 7, 8)


class SharedStart(RecurrentStore):
    learns_start: ClassVar = True

    def start(self, dim, value_dim):
        expanded = torch.zeros(value_dim).expand(dim, value_dim)
        return expanded, expanded

    def write(self, state, key, value):
        return state[0] + torch.outer(key, value), 0.5 * state[1]

    def read(self, state, query):
        return query @ (state[0] + state[1])


def test_each_entry_of_a_learned_start_moves_by_itself(x):
    layer = ContextMemory(SharedStart(), 8, key_dim=3)
    layer(x).square().sum().backward()
    expected = [-part.grad for part in layer.store.start]
    torch.optim.SGD(layer.parameters(), lr=1).step()
    assert_close([part.detach() for part in layer.store.start], expected)


class RandomStart(RecurrentStore):
    def start(self, dim, value_dim):
        return torch.randn(dim, value_dim)

    def write(self, W, key, value):
        return W + torch.outer(key, value)


def test_a_random_start_is_drawn_once(x):
    q, k, v, _ = random_inputs(5)
    store = RandomStart()
    assert_close(store.recall(q, k, v), store.recall(q, k, v), rtol=0, atol=0)
    assert not torch.allclose(store.recall(q, k, v), make_store("outer").recall(q, k, v))
    layer, loaded = ContextMemory(store, 8), ContextMemory(store, 8)
    loaded.load_state_dict(layer.state_dict())
    for found in (layer(x), layer.step(x)[0], loaded(x), torch.vmap(layer)(x[:, None])[:, 0]):
        assert_close(found, layer(x))


class Normalised(RecurrentStore):
    def start(self, dim, value_dim):
        return torch.zeros(dim, value_dim), torch.zeros(dim)

    def write(self, state, key, value):
        return state[0] + torch.outer(key**2, value), state[1] + key**2

    def read(self, state, query):
        return query**2 @ state[0] / (query**2 @ state[1])


class RunningMean(RecurrentStore):
    def start(self, dim, value_dim):
        return torch.zeros(dim, value_dim), torch.zeros(())

    def write(self, state, key, value, strength=1.0):
        W, count = state[0], state[1] + strength
        return W + strength / count * (torch.outer(key, value) - W), count

    def read(self, state, query):
        return query @ state[0]


@pytest.mark.parametrize("store", [Normalised(), RunningMean(), InverseDistance()], ids=repr)
@pytest.mark.parametrize("tokens_per_step", [1, 2, 7])
def test_a_rule_that_divides_by_its_state_takes_left_padding(store, tokens_per_step, x):
    layer, x = ContextMemory(store, 8, heads=2, write_gate=True).double(), x.double()
    mask = torch.arange(7) >= torch.tensor([[3], [0]])
    outputs, state = [], None
    for tokens in torch.arange(7).split(tokens_per_step):
        output, state = layer.step(x[:, tokens], state, mask[:, tokens])
        outputs.append(output)
    expected = torch.cat([layer(x[:1, 3:])[0], layer(x[1:])[0]])
    for found in (torch.cat(outputs, 1), layer(x, mask=mask)):
        assert_same_with_gradients(found[mask], expected, list(layer.parameters()))


def test_a_rule_with_a_gradient_inside_names_the_checkpoint_that_works(x):
    layer = ContextMemory(Ttt(), 8, key_dim=3)
    with pytest.raises(InputError, match="use_reentrant=True"):
        checkpoint(layer, x.requires_grad_(), use_reentrant=False)
    checkpoint(layer, x, use_reentrant=True).square().sum().backward()
    assert_close(x.grad, torch.autograd.grad(layer(x).square().sum(), x)[0])


@causal_or_not
@pytest.mark.parametrize("block_size", [64, 2**19])
@pytest.mark.parametrize("parent", [None, "relu2", "outer", "exp3", "softmax"])
def test_a_subclass_is_weighed_by_its_own_weigh(parent, block_size, causal, monkeypatch):
    def weigh(self, queries, memories):
        return (queries @ memories.keys.mT).cos() * memories.write_weights()

    monkeypatch.setattr(blocks, "CPU_BLOCK_SIZE", block_size)
    methods = {"weigh": weigh} | ({} if parent else {"gate": lambda self, similarity: similarity})
    store = type("Mine", (type(make_store(parent)) if parent else GatedStore,), methods)()
    q, k, v, _ = random_inputs(40)
    weights = (q @ k.mT).cos()
    expected = (weights.tril() if causal else weights) @ v
    assert_same_with_gradients(store.recall(q, k, v, causal=causal), expected, [q, k, v])
    memory = Memory(store)
    memory.write(k, v)
    assert_close(memory.read(q), weights @ v)
    assert_close(streamed_recall(store, q, 40, [Memories(k, v)]), weights @ v)
    assert math.isnan(store.capacity(8))


def test_the_manuals_attention_is_causal(x):
    layer = Attention(8, heads=2)
    assert_close(layer(x)[:, :4], layer(x[:, :4]))
    assert_close(layer.eval()(x)[:, :4], layer(x[:, :4]))
