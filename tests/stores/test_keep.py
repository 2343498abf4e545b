"""Decay in every store, against its definition and against flash-linear-attention's."""

import importlib.util

import pytest
import torch
from torch.testing import assert_close

from benchmarks.references import reference
from tests.stores import definitions
from tests.stores.cases import (
    assert_same_with_gradients,
    causal_or_not,
    every_store,
    random_inputs,
    random_keep,
    store_for,
)
from toyformer import GatedStore, InputError, Memory, Store, make_store
from toyformer.stores.runtime import dispatch


@every_store
@causal_or_not
@pytest.mark.parametrize("tokens", [1, 70])
def test_outputs_weights_and_gradients_equal_the_definition(
    name, causal, tokens, whole_or_blockwise
):
    q, k, v, s = random_inputs(tokens, (2,))
    keep, store = random_keep(s), store_for(name)
    options = {"causal": causal, "strength": s * (s > 0.4), "keep": keep}
    expected = definitions.recall(name, q, k, v, s * (s > 0.4), causal, keep)
    assert_close(store.weights(q, k, **options) @ v, expected)
    assert_same_with_gradients(store.recall(q, k, v, **options), expected, [q, k, v, s, keep])


@every_store
@causal_or_not
def test_a_keep_of_zero_starts_afresh(name, causal, whole_or_blockwise):
    q, k, v, s = (x.detach().float().requires_grad_() for x in random_inputs(100, (2,)))
    keep = random_keep(s)
    cleared = keep * ~torch.isin(torch.arange(100), torch.tensor([0, 7, 8, 41]))
    # Three stores count the memories for their β, cleared or not. Without a rule they are softmax.
    store = store_for("softmax" if name in definitions.SHARPENING else name)
    found = store.recall(q, k, v, causal=causal, strength=s, keep=cleared)
    later = {"causal": causal, "strength": s[:, 41:], "keep": keep[:, 41:]}
    afresh = store.recall(q[:, 41:], k[:, 41:], v[:, 41:], **later)
    assert_close(found[:, 41:], afresh, rtol=1e-4, atol=1e-4)
    unwritten = store_for(name).recall(
        q, k, v, causal=causal, strength=s * (cleared > 0), keep=cleared
    )
    left_over = 1e-8 if name in ("gla", "kda") else 0  # Their smallest decay is 1e-9.
    assert not causal or unwritten[:, 41].abs().max() <= left_over
    gradients = torch.autograd.grad((found + unwritten).sum(), [q, k, v, s, keep])
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", [*definitions.DECAYING, "window"])
@pytest.mark.parametrize("tokens", [1, 65, 131])
@pytest.mark.parametrize("keeps", [(1e-7, 1e-5), (0.01, 1), (0.9999, 1)])
@pytest.mark.parametrize("use_kernels", [True, False])
@pytest.mark.slow
def test_agreement_with_flash_linear_attention(
    name, tokens, keeps, use_kernels, whole_or_blockwise, monkeypatch
):
    monkeypatch.setattr(dispatch, "USE_KERNELS", use_kernels)
    if not importlib.util.find_spec("fla"):
        pytest.skip("fla-core is not installed: make test installs it")
    q, k, v, s = (
        x.detach().float().requires_grad_() for x in random_inputs(tokens, (1, 2), value_dim=5)
    )
    log_keep = random_keep(s, *keeps).log()
    attention = make_store(name).family == "selective"  # Their reference has no strength.
    options = {"strength": None if attention else s, "keep": log_keep.exp()}
    found = make_store(name).recall(q, k, v, causal=True, **options)
    expected = reference(name, q, k, v, s, log_keep)
    assert_close(found, expected, rtol=3e-4, atol=3e-4)
    gradients = [
        torch.autograd.grad(y, [q, k, v, s, log_keep], v.detach(), materialize_grads=True)
        for y in (found, expected)
    ]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", definitions.DECAYING)
def test_a_passed_keep_takes_the_place_of_the_option(name):
    q, k, v, s = random_inputs(9)
    expected = store_for(definitions.DECAYING[name]).recall(q, k, v, keep=torch.full_like(s, 0.5))
    assert_close(make_store(f"{name}:keep=0.5").recall(q, k, v), expected)
    assert_close(
        make_store(f"{name}:keep=0.9").recall(q, k, v, keep=torch.full_like(s, 0.5)), expected
    )


@causal_or_not
def test_a_users_gate_fades(causal, whole_or_blockwise):
    store = type("Mine", (GatedStore,), {"gate": lambda self, s: s.relu() ** 3})()
    q, k, v, s = random_inputs(70)
    expected = definitions.recall("relu3", q, k, v, torch.ones_like(s), causal, s)
    assert_same_with_gradients(store.recall(q, k, v, causal=causal, keep=s), expected, [q, k, v, s])


def test_a_users_recall_is_refused_only_when_keep_is_needed():
    class Plain(Store):
        def recall(self, queries, keys, values):
            return queries @ keys.T @ values

    q, k, v, s = random_inputs(9, ())
    memory = Memory(Plain())
    memory.write(k, v)
    for call in (lambda: Plain().weights(q, k, keep=s), lambda: memory.write(k, v, keep=s)):
        with pytest.raises(InputError, match=r"Plain.recall must take the keyword keep"):
            call()
    assert_close(memory.read(q), Plain().weights(q, k) @ v)


@every_store
@pytest.mark.parametrize("keep", [-0.1, 1.001, torch.nan])
def test_a_keep_outside_zero_to_one_is_refused(name, keep):
    q, k, v, s = random_inputs(3)
    with pytest.raises(InputError, match="keep must lie between 0 and 1"):
        make_store(name).recall(q, k, v, keep=torch.full_like(s, keep))
    with pytest.raises(InputError, match="keep must lie between 0 and 1"):
        Memory(name).write(k, v, keep=keep)
    with pytest.raises(InputError, match=r"keep must be a tensor of shape \(..., 3\)"):
        make_store(name).recall(q, k, v, keep=s[..., :2])


@pytest.mark.parametrize("name", [*definitions.DECAYING, "window", "top-k", "gla", "kda"])
def test_the_newest_of_very_many_memories_is_recalled(name):
    _, k, v, _ = (x.detach().float() for x in random_inputs(2**16 + 1, (), dim=32, value_dim=64))
    recalled = make_store(name).recall(k[-1:], k, v)
    assert (recalled @ v.T).argmax() == 2**16
