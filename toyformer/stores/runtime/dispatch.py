"""Choosing the backend that runs a store: its kernel, or a reference implementation of its rule.

With the environment variable TOYFORMER_KERNELS=off, every recall uses a reference implementation.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from torch import Tensor

from toyformer.stores.runtime import checks
from toyformer.stores.runtime.backends import Backend, CustomRecallBackend
from toyformer.stores.runtime.batching import batched_recall
from toyformer.stores.runtime.introspection import (
    defining_class,
    has_custom_recall,
    has_custom_weigh,
)
from toyformer.stores.runtime.references import RecurrentReference, WeightedSumReference
from toyformer.stores.runtime.tensors import Keys, Queries, Values, Weights
from toyformer.stores.runtime.tracing import is_traced

if TYPE_CHECKING:
    from toyformer.stores.base import Store


USE_KERNELS = os.environ.get("TOYFORMER_KERNELS") != "off"


def checked_recall(
    store: Store,
    queries: Queries,
    keys: Keys,
    values: Values | None,
    causal: bool,
    keywords: dict[str, Any],
) -> Tensor:
    """Check the arguments and return `Store.recall`, or `Store.weights` if `values` is None."""
    checks.batch_shape(queries, keys, keys if values is None else values, causal)
    inputs = checks.validate_inputs(store, keys, values, keywords) if keywords else {}
    if values is None and defining_class(store) is object:
        backend = backend_for(store)  # Without a rule, the weights come from a custom `recall`.
    else:
        backend = select_backend(store, USE_KERNELS)
    backend.require_inputs(inputs)
    return batched_recall(backend, queries, keys, values, causal, inputs, not is_traced())


def select_backend(store: Store, use_kernels: bool) -> Backend:
    """Return the backend for the store's rule, whether or not the store overrides `recall`."""
    rule = vars(defining_class(store))
    if use_kernels and "builtin_kernel" in rule:
        kernel: Backend = rule["builtin_kernel"](store)
        return kernel
    keeps_a_list = ("gate" in rule or "weigh" in rule) and "write" not in rule
    if store.builtin_loop is not None and not keeps_a_list:
        return store.builtin_loop(store)
    if store.builtin_gate_kernel is None:
        return Backend(store)
    if not use_kernels:
        return WeightedSumReference(store)
    if has_custom_weigh(store):
        return store.builtin_weigh_kernel(store)
    return store.builtin_gate_kernel(store)


def backend_for(store: Store) -> Backend:
    """Return the backend whose results equal `store.recall`, even if a subclass overrides that."""
    if has_custom_recall(store):
        return CustomRecallBackend(store)
    return select_backend(store, USE_KERNELS)


def runs_arbitrary_rule(backend: Backend) -> bool:
    """Return whether the backend calls a `write` or `recall` of which nothing can be assumed."""
    return type(backend) in (RecurrentReference, CustomRecallBackend)


def kernel_class(store: Store) -> type[Backend]:
    """Return the kernel that the store's rule names, or plain `Backend` if it names none."""
    kernel: type[Backend] = vars(defining_class(store)).get("builtin_kernel", Backend)
    return kernel


def gate_in_place(store: Store, similarity: Weights) -> Weights:
    """Return `store.gate(similarity)` without a gradient, perhaps overwriting `similarity`."""
    return kernel_class(store).gate_in_place(store, similarity)
