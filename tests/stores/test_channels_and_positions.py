"""`gla` and `kda` against flash-linear-attention, and `softmax-rope` against turned attention."""

import importlib.util

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from benchmarks.references import reference
from tests.stores.cases import assert_same_with_gradients, random_inputs, random_keep
from tests.stores.definitions import apply_rope
from toyformer import make_store
from toyformer.stores.runtime import dispatch


@pytest.mark.parametrize("name", ["gla", "kda"])
@pytest.mark.parametrize("tokens", [1, 65, 131])
@pytest.mark.parametrize("keeps", [(1e-30, 1e-29), (1e-7, 1e-5), (0.01, 1), (0.9999, 1), "mixed"])
@pytest.mark.parametrize("use_kernels", [True, False])
@pytest.mark.slow
def test_agreement_with_flash_linear_attention(name, tokens, keeps, use_kernels, monkeypatch):
    if not importlib.util.find_spec("fla"):
        pytest.skip("fla-core is not installed: make test installs it")
    monkeypatch.setattr(dispatch, "USE_KERNELS", use_kernels)
    q, k, v, s = (x.detach().float().requires_grad_() for x in random_inputs(tokens, (1, 2)))
    if keeps == "mixed":
        log_keep = torch.where(random_keep(k, 0, 1) < 0.1, -100, -0.01).requires_grad_()
    else:
        log_keep = random_keep(k, *keeps).log()
    found = make_store(name).recall(q, k, v, causal=True, strength=s, channel_keep=log_keep.exp())
    expected = reference(name, q, k, v, s, log_keep)
    assert_close(found, expected, rtol=1e-5, atol=1e-5)
    gradients = [
        torch.autograd.grad(y, [q, k, v, s, log_keep], v.detach(), materialize_grads=True)
        for y in (found, expected)
    ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "same"), [("gla", "outer"), ("kda", "delta")])
def test_keep_multiplies_the_keep_of_each_channel(name, same):
    q, k, v, s = random_inputs(70)
    found = make_store(name).recall(q, k, v, keep=s, channel_keep=torch.full_like(k, 0.9))
    assert_close(found, make_store(same).recall(q, k, v, keep=0.9 * s))


@pytest.mark.parametrize("dim", [1, 5, 8])
def test_rope_is_attention_over_queries_and_keys_turned_by_their_positions(dim):
    q, k, v, _ = random_inputs(70, dim=dim)
    positions = torch.arange(70)[:, None]
    expected = scaled_dot_product_attention(
        apply_rope(q, positions), apply_rope(k, positions), v, is_causal=True, scale=dim**0.5
    )
    found = make_store("softmax-rope").recall(q, k, v, causal=True)
    assert_same_with_gradients(found, expected, [q, k, v])
