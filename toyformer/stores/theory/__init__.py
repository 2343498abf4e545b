"""Predictions: each store's ISR and capacity, worked out from its rule without running it."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

from toyformer.stores.base import Store, author_of
from toyformer.stores.channels import Gla
from toyformer.stores.delta import Delta
from toyformer.stores.least_squares import LeastSquares
from toyformer.stores.linear import RandomFeatures
from toyformer.stores.selective import TopK, Window
from toyformer.stores.softmax import Softmax
from toyformer.stores.theory import attention, gates, linear
from toyformer.stores.theory.setting import Setting

FORMULAS: dict[type, Callable[[Any, Setting], float]] = {
    RandomFeatures: linear.random_features,
    Gla: linear.gla,
    Delta: linear.delta,
    LeastSquares: linear.least_squares,
    Softmax: attention.softmax,
    Window: attention.window,
    TopK: attention.top_k,
}
"""By the class that states the rule. Any other gate follows the law in gates.py."""


def isr(store: Store, setting: Setting) -> float:
    """`Store.predicted_isr`."""
    author = author_of(store)
    if author not in FORMULAS and "gate" not in vars(author):
        return math.nan
    store = store.with_defaults_for(setting.dim, setting.memories)
    keep = float(store.usual_inputs(setting.dim).get("keep", 1))
    setting = dataclasses.replace(setting, memories=max(setting.memories, 1), keep=keep)
    return FORMULAS.get(author, gates.any_gate)(store, setting)


def capacity(store: Store, dim: int, similarity: float) -> float:
    """`Store.capacity`."""
    from scipy.optimize import brentq  # slow to import, and needed only here

    def excess(memories: float) -> float:
        return min(store.predicted_isr(memories, dim, similarity=similarity), 1e9) - 1

    if math.isnan(excess(2)):
        return math.nan
    # With noisy queries least squares peaks at M = d, so the search must not step over that.
    for low, high in itertools.pairwise(sorted({dim, *(2.0**n for n in range(61))})):
        if excess(high) >= 0:
            return float(brentq(excess, low, high))
    return math.inf
