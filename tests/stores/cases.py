"""Inputs and comparisons that the tests of the stores share."""

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from tests.stores import definitions
from toyformer import STORES, make_store

every_store = pytest.mark.parametrize("name", STORES)
causal_or_not = pytest.mark.parametrize("causal", [False, True])


def store_for(name):
    return make_store(definitions.spec(name))


def random_inputs(tokens, batch=(2, 3), dim=5, value_dim=7, seed=0):
    """Return queries, keys, values and write strengths, in which every size is different."""
    rng = torch.Generator().manual_seed(seed)
    queries, keys = normalize(torch.randn(2, *batch, tokens, dim, generator=rng).double(), dim=-1)
    values = torch.randn(*batch, tokens, value_dim, generator=rng).double()
    strength = 0.2 + 0.8 * torch.rand(*batch, tokens, generator=rng).double()
    return [x.clone().requires_grad_() for x in (queries, keys, values, strength)]


def assert_same_with_gradients(found, expected, inputs):
    assert_close(found, expected)
    direction = torch.randn(found.shape, generator=torch.Generator().manual_seed(1)).double()
    gradients = [
        torch.autograd.grad(y, inputs, direction, retain_graph=True, materialize_grads=True)
        for y in (found, expected)
    ]
    assert_close(*gradients)


def random_keep(like, low=0.7, high=1.0):
    drawn = torch.rand(like.shape, generator=torch.Generator().manual_seed(2)).to(like)
    return (low + (high - low) * drawn).requires_grad_()
