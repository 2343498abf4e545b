"""Learned options and extra keys and values, outside a model and in its layers."""

import copy
import importlib.util
import math
import pickle
from dataclasses import dataclass, replace
from typing import ClassVar

import pytest
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.testing import assert_close

from benchmarks.references import load_fla_module
from tests.helpers import need
from tests.stores.cases import random_inputs, random_keep
from tests.stores.manual import DeltaProduct, Rwkv7, Sigmoid
from toyformer import (
    ContextMemory,
    ExtraKey,
    ExtraValue,
    GatedStore,
    InputError,
    Memory,
    RecurrentStore,
    Store,
    WeightMemory,
    learned,
    make_store,
)
from toyformer.stores import name_of


@dataclass(frozen=True)
class OwnSoftmax(Store):
    beta: float = learned(10.0, bare=4.0, positive=True)

    def recall(self, queries, keys, values, *, causal=False, strength=None):
        scores = self.beta * queries @ keys.mT
        if strength is not None:
            scores = scores + strength[..., None, :].clamp(min=1e-30).log()
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -math.inf)
        return scores.softmax(-1) @ values


@dataclass(frozen=True)
class Features(Store):
    """Linear attention over two keys and values, through a random matrix."""

    token_inputs: ClassVar = {"key2": ExtraKey(), "value2": ExtraValue()}
    matrix: Tensor = learned(lambda dim, value_dim: torch.randn(dim, 2 * dim))

    def recall(self, queries, keys, values, *, causal=False, strength=None, key2=None, value2=None):
        recalled = 0
        for k, v in [(keys, values)] + [(key2, value2)] * (key2 is not None):
            weights = (queries @ self.matrix).tanh() @ (k @ self.matrix).tanh().mT
            weights = weights if strength is None else weights * strength[..., None, :]
            recalled = recalled + (weights.tril() if causal else weights) @ v
        return recalled


@dataclass(frozen=True)
class Polynomial(GatedStore):
    shares: Tensor = learned(lambda dim, value_dim: torch.tensor([1 / dim, 0.5]), fraction=True)

    def gate(self, similarity):
        return self.shares[0] * similarity + self.shares[1] * similarity**3


OWN_STORES = [Sigmoid(), Polynomial(), Rwkv7(), DeltaProduct(), OwnSoftmax(), Features()]
every_own_store = pytest.mark.parametrize("store", OWN_STORES, ids=lambda s: type(s).__name__)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 9, 8)


def test_a_value_fixes_an_option_even_if_it_is_the_default():
    name = name_of(Sigmoid())
    assert name == "manual_my_sigmoid.Sigmoid"
    assert name_of(Sigmoid(beta=10.0)) == f"{name}:beta=10.0"
    assert name_of(Rwkv7()) == "manual_my_rwkv.Rwkv7"
    assert repr(Sigmoid(beta=4)) == "Sigmoid(beta=4, bias=learned(-8.0))"
    for store in (Sigmoid(beta=10.0), f"{name}:beta=10", replace(Sigmoid(), beta=10.0)):
        assert ContextMemory(store, 8).store.values() == {"bias": -8}
    for store in (name, copy.deepcopy(Sigmoid()), pickle.loads(pickle.dumps(Sigmoid()))):
        assert ContextMemory(store, 8).store.values() == pytest.approx({"beta": 10, "bias": -8})


@pytest.mark.parametrize(
    ("name", "option", "in_context", "in_weights"),
    [
        ("softmax", "beta", 10, 1),
        ("exp3", "beta", 3, 1),
        ("kda", "rate", 0.5, 0.5),
        ("mesanet", "ridge", 0.1, 0.1),
    ],
)
def test_the_built_in_stores_starts(name, option, in_context, in_weights):
    assert ContextMemory(name, 8, key_dim=9).store.values() == pytest.approx({option: in_context})
    assert WeightMemory(name, 8, 4).store.values() == pytest.approx({option: in_weights})


def test_a_users_softmax_is_the_built_in_one(x):
    q, k, v, _ = random_inputs(9)
    assert_close(OwnSoftmax().recall(q, k, v), make_store("softmax:beta=4").recall(q, k, v))
    gradients = []
    for store in (OwnSoftmax(), "softmax"):
        torch.manual_seed(0)
        layer = ContextMemory(store, 8, heads=2)
        (layer(x) * x).sum().backward()
        gradients.append({name: p.grad for name, p in layer.named_parameters()})
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@every_own_store
def test_a_bare_store_gives_one_answer_however_it_is_asked(store):
    q, k, v, _ = random_inputs(9)
    rng_state = torch.get_rng_state()
    expected = store.recall(q, k, v)
    assert torch.equal(rng_state, torch.get_rng_state())
    torch.rand(1)
    assert_close(type(store)().recall(queries=q, keys=k, values=v), expected, rtol=0, atol=0)
    assert_close(store.weights(q, k) @ v, expected)
    memory = Memory(store)
    memory.write(k[..., :4, :], v[..., :4, :])
    memory.write(k[..., 4:, :], v[..., 4:, :])
    assert_close(memory.read(q), expected)


def test_a_prediction_uses_the_bare_values():
    fixed = Polynomial(torch.tensor([1 / 8, 0.5]))
    assert Polynomial().capacity(8) == fixed.capacity(8) > 8
    assert Sigmoid().capacity(8) == Sigmoid(10, -8).capacity(8) != Sigmoid(4, -8).capacity(8)
    assert Rwkv7().state_size(100, 5, 7) == 35


@every_own_store
@pytest.mark.parametrize("write_gate", [False, True])
def test_masks_decoding_learning_and_saving(store, write_gate, x):
    def make_layer():
        return ContextMemory(
            store, 8, heads=2, key_dim=3, write_gate=write_gate, copy_queries=False
        )

    layer, real = make_layer().double(), torch.arange(9) % 3 != 0
    x, mask = x.double(), real.expand(2, -1)
    expected, outputs, state = layer(x[:, real]), [], None
    for tokens in (slice(1), slice(1, 4), slice(4, 5), slice(5, 9)):
        output, state = layer.step(x[:, tokens], state, mask[:, tokens])
        outputs.append(output)
    assert_close(torch.cat(outputs, 1)[:, real], expected)
    assert_close(layer(x, mask=mask)[:, real], expected)
    assert_close(layer(x, 6, mask=mask)[:, real], layer(x[:, real], 4))
    expected.square().sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())
    loaded = make_layer().double()
    loaded.load_state_dict(layer.state_dict())
    assert_close(loaded(x), layer(x), rtol=0, atol=0)


@every_own_store
def test_a_weight_memory_learns_the_options_too(store, x):
    layer = WeightMemory(store, 8, 5, heads=2)
    layer(x).square().sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())
    assert layer.store.values()


def test_a_constrained_tensor_starts_where_it_was_told_and_stays_in_range():
    layer = ContextMemory(Polynomial(), 8, key_dim=4)
    assert_close(layer.store.values()["shares"], torch.tensor([0.25, 0.5]))
    with torch.no_grad():
        next(layer.store.parameters()).add_(torch.tensor([-9.0, 9.0]))
    assert 0 < layer.store.values()["shares"].min() < layer.store.values()["shares"].max() < 1


@pytest.mark.parametrize("copy_queries", [False, True])
def test_projections_start_as_copies_only_if_asked(copy_queries, x):
    layer = ContextMemory(DeltaProduct(), 8, heads=2, copy_queries=copy_queries)
    keys, values, inputs = layer.to_memories(x)
    pairs = [(layer.to_queries(x), keys), (inputs["key2"], keys), (inputs["value2"], values)]
    assert [torch.equal(*pair) for pair in pairs] == [copy_queries] * 3
    assert_close(inputs["key2"].norm(dim=-1), torch.ones(2, 2, 9))


@pytest.mark.parametrize("store", [DeltaProduct(), Features()], ids=repr)
def test_memory_takes_extra_keys_and_values(store):
    (q, k, v, _), (_, k2, v2, _) = random_inputs(9, ()), random_inputs(9, (), seed=1)
    memory = Memory(store)
    memory.write(k[:2], v[:2])
    memory.write(k[2:8], v[2:8], key2=k2[2:8], value2=v2[2:8])
    memory.write(k[8], v[8], key2=k2[8], value2=v2[8])
    used = torch.arange(9)[:, None] >= 2
    assert_close(memory.read(q), store.recall(q, k, v, key2=k2 * used, value2=v2 * used))


def assert_agrees(found, expected, inputs):
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    direction = torch.randn(found.shape, generator=torch.Generator().manual_seed(1))
    gradients = [torch.autograd.grad(y, inputs, direction) for y in (found, expected)]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


def as_float32(*tensors):
    return [x.detach().float().requires_grad_() for x in tensors]


def test_the_manuals_delta_product_agrees_with_flash_linear_attention():
    need(importlib.util.find_spec("fla"), "fla-core")
    inputs = as_float32(*random_inputs(20)[:3], *random_inputs(20, seed=1)[1:3])
    q, k, v, k2, v2 = inputs
    keys, values = (torch.stack(x, 3).flatten(2, 3).transpose(1, 2) for x in [(k, k2), (v, v2)])
    reference = load_fla_module("gated_delta_product").naive_recurrent_gated_delta_product
    rate = torch.full(keys.shape[:-1], 0.5)
    expected, _ = reference(q.transpose(1, 2), keys, values, None, rate, 1.0, num_householder=2)
    found = DeltaProduct().recall(q, k, v, causal=True, key2=k2, value2=v2)
    assert_agrees(found, expected.transpose(1, 2), inputs)


def test_the_manuals_rwkv7_agrees_with_flash_linear_attention():
    """Their RWKV-7 is their recurrence for a diagonal plus a matrix of rank one."""
    need(importlib.util.find_spec("fla"), "fla-core")
    q, k, v, _ = random_inputs(20)
    gates, vectors = random_keep(torch.stack([k, k]), 0, 1), random_keep(k[0, 0, :2], 0.5, 1.5)
    q, k, v, decay, rate, erase, mix = inputs = as_float32(q, k, v, *gates, *vectors)
    erased, written = normalize(k * erase, dim=-1), k * torch.ones(()).lerp(rate, mix)
    reference = load_fla_module("generalized_delta_rule/dplr").dplr_recurrence
    log_keep = -decay * math.exp(-0.5)
    expected, _ = reference(q * 5**0.5, written, v, -erased, erased * rate, log_keep)
    found = Rwkv7(erase, mix).recall(q, k, v, causal=True, decay=decay, rate=rate)
    assert_agrees(found, expected, inputs)


@pytest.mark.parametrize("parent", [GatedStore, type(make_store("softmax"))])
def test_a_forgotten_dataclass_is_named(parent):
    class Mine(parent):
        beta: float = learned(3.0)

        def gate(self, similarity):
            return self.beta * similarity

    q, k, v, _ = random_inputs(4)
    calls = [lambda: ContextMemory(Mine(), 8), lambda: make_store(Mine())]
    for call in calls + [lambda: Mine().recall(q, k, v)] * (parent is GatedStore):
        with pytest.raises(InputError, match=r"Mine.beta is learned.*@dataclass\(frozen=True\)"):
            call()


def test_other_mistakes_are_named(x):
    def store(**attributes):
        return type("Mine", (RecurrentStore,), attributes)()

    @dataclass(frozen=True)
    class OneArgument(GatedStore):
        scale: Tensor = learned(lambda dim: torch.ones(dim))

    q, k, v, _ = random_inputs(4)
    needs_key2 = store(token_inputs={"key2": ExtraKey()}, write=lambda self, W, k, v, key2: W)
    for complaint, call in {
        "above 0 and below inf, not at -1": lambda: learned(-1, positive=True),
        "above 0 and below 1, not at 1": lambda: learned(1, fraction=True),
        "Sigmoid.beta must be a number": lambda: make_store(f"{name_of(Sigmoid())}:beta=hot"),
        r"scale needs a function of \(dim, value_dim\)": lambda: ContextMemory(OneArgument(), 8),
        r"must be a number, .*ExtraKey\(\)": lambda: ContextMemory(
            store(token_inputs={"k": ExtraKey}), 8
        ),
        "Mine.write needs a default for key2": lambda: needs_key2.recall(q, k, v),
        r"value2 must .* \(..., 4, 7\)": lambda: DeltaProduct().recall(q, k, v, key2=k, value2=k),
        "DeltaProduct has no weights": lambda: ContextMemory(DeltaProduct(), 8).weights(x),
    }.items():
        with pytest.raises(InputError, match=complaint):
            call()


@pytest.mark.long
@every_own_store
def test_its_layer_compiles_and_exports(store, x):
    layer, x = ContextMemory(store, 8, heads=2, key_dim=3), x[:, :3]
    torch.compiler.reset()
    assert_close(torch.compile(layer, backend="aot_eager", fullgraph=True)(x), layer(x))
    assert_close(torch.export.export(layer, (x,)).module()(x), layer(x))
