"""Predictions: each store's ISR and capacity, worked out from its rule without running it."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from toyformer.stores.runtime.introspection import defining_class, has_custom_recall
from toyformer.stores.theory.gates import gate_isr
from toyformer.stores.theory.setting import Setting

if TYPE_CHECKING:
    from toyformer.stores.base import Store


def isr(store: Store, setting: Setting) -> float:
    """Return the predicted ISR, by the rule's own formula or else by the one for any gate."""
    rule = vars(defining_class(store))
    if has_custom_recall(store) or not rule.keys() & {"builtin_formula", "gate"}:
        return math.nan
    store = store.with_defaults_for(setting.dim, setting.memories)
    keep = float(store.default_inputs(setting.dim).get("keep", 1))
    setting = dataclasses.replace(setting, memories=max(setting.memories, 1), keep=keep)
    formula: Callable[[Any, Setting], float] = rule.get("builtin_formula", gate_isr)
    return formula(store, setting)


def capacity(store: Store, dim: int, similarity: float) -> float:
    """Return the smallest number of memories at which the predicted ISR reaches 1."""
    from scipy.optimize import brentq  # SciPy is slow to import.

    def excess(memories: float) -> float:
        return min(store.predicted_isr(memories, dim, similarity=similarity), 1e9) - 1

    if math.isnan(excess(2)):
        return math.nan
    # With noisy queries least squares peaks at M = d, so the search must not step over that.
    for low, high in itertools.pairwise(sorted({dim, *(2.0**n for n in range(61))})):
        if excess(high) >= 0:
            return float(f"{brentq(excess, low, high):.10g}")  # A window holds a whole number.
    return math.inf
