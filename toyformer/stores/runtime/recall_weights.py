"""The weight of each memory in a recall, and whether a store has such weights at all."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.stores.runtime import checks
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.batching import batched_recall
from toyformer.stores.runtime.dispatch import backend_for, runs_arbitrary_rule
from toyformer.stores.runtime.introspection import has_custom_weights
from toyformer.stores.runtime.tensors import Keys, Queries, TokenInputs, Weights
from toyformer.support.randomness import generator

if TYPE_CHECKING:
    from toyformer.stores.base import Store


TRIAL_MEMORIES = 16
"""The number of random memories on which `is_weighted_sum` tests a rule."""


@torch.no_grad()
def is_weighted_sum(store: Store, dim: int, value_dim: int, like: Tensor) -> bool:
    """Return whether a recall is Σ w·v, with weights that do not depend on the values.

    The test is numerical. For such a rule, multiplying every value by a matrix multiplies the
    recall by the same matrix. A rule with extra values is tested as it runs outside a context
    layer, with neither those nor its extra keys.
    """
    backend, rng = backend_for(store), generator("trial")
    if not runs_arbitrary_rule(backend):
        return True
    sizes = (TRIAL_MEMORIES, dim), (TRIAL_MEMORIES, value_dim), (value_dim, value_dim)
    keys, values, matrix = (torch.randn(size, generator=rng).to(like) for size in sizes)
    keys, matrix = normalize(keys, dim=-1), normalize(matrix, dim=0)
    inputs = {}
    has_extra_values = any(checks.is_extra_value(store, name) for name in store.token_inputs)
    for name in store.token_inputs:
        if not checks.is_extra(store, name):
            inputs[name] = torch.full_like(
                keys if checks.is_vector(store, name) else keys[:, :1], 0.9
            )
        elif not has_extra_values:
            inputs[name] = keys.flip(0)
    expected = batched_recall(backend, keys, keys, values, False, inputs) @ matrix
    found = batched_recall(backend, keys, keys, values @ matrix, False, inputs)
    return not (found - expected).norm() > 1e-3 * expected.norm()


def has_formula_for_weights(store: Store) -> bool:
    """Return whether `store.weights` matches the recall without recalling an identity."""
    return has_custom_weights(store) or type(backend_for(store)).weights is not Backend.weights


def recall_weights(
    store: Store, queries: Queries, keys: Keys, causal: bool, inputs: TokenInputs
) -> Weights:
    """Return the weights behind `store.recall`. A user's own `weights` is trusted to give them."""
    checks.require_no_extra_values(store, inputs)
    if not has_custom_weights(store):
        return batched_recall(backend_for(store), queries, keys, None, causal, inputs)
    keywords: dict[str, Any] = checks.inputs_as_keywords(store, inputs)
    if causal:
        keywords["causal"] = True
    return store.weights(queries, keys, **keywords)
