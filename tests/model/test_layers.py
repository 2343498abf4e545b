"""The two layers."""

from typing import ClassVar

import pytest
import torch
from torch.nn.functional import silu
from torch.testing import assert_close

from toyformer import STORES, ContextMemory, GatedStore, InputError, Store, WeightMemory
from toyformer.demos import recall
from toyformer.model.learned import high_lr_parameters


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


def test_a_layer_learns_its_keep_unless_the_option_fixes_it(tokens):
    layer = ContextMemory("gated-deltanet", 12, heads=2)
    assert (layer.gates["keep"](tokens) == 4).all()
    fast = {
        name
        for name, p in layer.named_parameters()
        if any(p is x for x in high_lr_parameters(layer))
    }
    assert fast == {"gates.keep.bias", "store.options.rate.raw"}
    assert not ContextMemory("gated-deltanet:keep=0.9", 12).gates


@pytest.mark.parametrize("name", [*STORES, "swiglu-untied"])
def test_a_weight_memorys_weights_times_its_values_are_its_output(name, tokens):
    layer, tokens = WeightMemory(name, 12, 20, heads=2, key_dim=4).double(), tokens.double()
    parts = torch.einsum("bthm,hmv->bthv", layer.weights(tokens), layer.values.view(2, 20, 6))
    assert_close(parts.flatten(2), layer(tokens))


class Scaled(Store):
    """A user's store with an input of its own, which gives 0/0 where nothing has been written."""

    token_inputs: ClassVar = {"gain": 1.0}

    def recall(self, queries, keys, values, *, causal=False, strength=None, gain=None):
        weights = (queries @ keys.mT).exp() * gain[..., None, :]
        weights = weights if strength is None else weights * strength[..., None, :]
        weights = weights.tril() if causal else weights
        return weights / weights.sum(-1, keepdim=True) @ values


def test_a_users_store_gets_its_gate_a_mask_and_decoding(tokens):
    layer, mask = ContextMemory(Scaled(), 12, heads=2), torch.arange(70).expand(2, -1) >= 5
    torch.nn.init.normal_(layer.gates["gain"].weight)
    expected, padded = layer(tokens[:, 5:]), layer(tokens, mask=mask.long())
    assert_close(padded[:, 5:], expected)
    assert 0 < torch.autograd.grad(padded.sum(), layer.gates["gain"].weight)[0].norm() < torch.inf
    start, state = layer.step(tokens[:, :9], mask=mask[:, :9])
    one, state = layer.step(tokens[:, 9:10], state)
    assert_close(torch.cat([start[:, 5:], one, layer.step(tokens[:, 10:], state)[0]], 1), expected)
    assert layer.weights(tokens).shape == (2, 2, 70, 70)
    with pytest.raises(InputError, match="must take the keyword keep"):
        ContextMemory(type("Lacking", (Scaled,), {"token_inputs": {"keep": 4.0}})(), 12)


def test_a_large_recall_is_normalised_before_it_is_cast_to_float16():
    with torch.autocast("cpu", torch.float16):
        assert ContextMemory("exp4:beta=45", 8)(torch.randn(1, 1024, 8) + 1).isfinite().all()


def test_a_zero_token_has_a_zero_query_with_zero_derivatives(tokens):
    tokens[:, 0] = 0
    queries = ContextMemory("outer", 12).to_queries(tokens.requires_grad_())
    assert_close(queries[..., 1:, :].norm(dim=-1), torch.ones(2, 1, 69))
    (first,) = torch.autograd.grad(queries.sum(), tokens, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), tokens)
    assert not any(x.any() for x in (queries[..., 0, :], first[:, 0], second[:, 0]))


def test_a_bad_mask_state_or_count_says_why(tokens):
    layer, cached = ContextMemory("delta", 12, heads=2), ContextMemory("softmax", 12, heads=2)
    state, cache = layer.step(tokens)[1], cached.step(tokens)[1]
    for complaint, call in {
        r"\(2, 70\).*not \(2, 69\)": lambda: layer(tokens, mask=torch.ones(2, 69).bool()),
        r"\(2, 1\).*not \(2, 70\)": lambda: layer.step(tokens[:, :1], state, tokens[..., 0] > 0),
        "not floats": lambda: layer(tokens, mask=torch.zeros(2, 70)),
        r"\(1, 2, 16, 6\).*not.*\(2, 2, 16, 6\)": lambda: layer.step(tokens[:1], state),
        r"\(2, 2, tokens, 16\).*not.*\(2, 2, 16, 6\)": lambda: cached.step(tokens, state),
        r"not.*\(2, 2, 3, 6\)": lambda: cached.step(
            tokens, (cache[0], cache[1][:, :, :3], *cache[2:])
        ),
        "must be a tuple": lambda: layer.step(tokens, state[0]),
        r"tokens, 12\), not \(2, 70, 3\)": lambda: layer(tokens[..., :3]),
        "pass mask": lambda: layer(tokens, memories=torch.tensor([4, 7])),
    }.items():
        with pytest.raises(InputError, match=complaint):
            call()


def test_an_initialiser_of_every_linear_layer_leaves_the_starting_keep(tokens):
    layer = ContextMemory("mamba2", 12, write_gate=True)
    for module in layer.modules():
        if isinstance(module, torch.nn.Linear) and module.bias is not None:
            torch.nn.init.zeros_(module.bias)
    assert not layer.strength.bias.any()
    assert (layer.gates["keep"](tokens) == 4).all()


def test_keeps_and_options_are_marked_against_weight_decay():
    parameters = ContextMemory("gated-deltanet", 12).named_parameters()
    marked = {name for name, p in parameters if getattr(p, "_no_weight_decay", False)}
    assert marked == {"gates.keep.bias", "store.options.rate.raw"}


def test_a_rate_near_one_still_learns_in_bfloat16(tokens):
    layer = ContextMemory("delta", 12).bfloat16()
    rate = layer.store.options["rate"]
    torch.nn.init.constant_(rate.raw, 6.9)
    layer(tokens.bfloat16()).float().square().sum().backward()
    assert rate().item() == pytest.approx(0.999, abs=1e-4)
    assert rate.raw.grad != 0


class Nearest(GatedStore):
    """Its gate is `outer`'s, and its recall, which is built on the gate's weights, is exact."""

    def gate(self, similarity):
        return similarity

    def recall(self, queries, keys, values):
        weights = self.weights(queries, keys)
        return (weights == weights.amax(-1, keepdim=True)).to(values) @ values


@pytest.mark.usefixtures("undrawn")
def test_a_gate_with_its_own_recall_is_measured_by_its_recall(tokens):
    assert recall.run(stores=[Nearest()], charset="kana", memories=64).table["isr"].item() == 0
    weights = ContextMemory(Nearest(), 12).weights(tokens, 70)
    assert_close(weights, torch.eye(70).expand_as(weights))
