"""The ISR of any activation σ: ISR² = (A E[σ(s)²] + B ρ E[σ(s)]²) / σ(c)².

With no decay, A = M − 1 counts the other memories and B = (M − 1)(M − 2) their pairs.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from toyformer.stores.theory.setting import Setting, geometric_sum


def _log_abs_gate(store: Any, similarity: Tensor) -> Tensor:
    weights: Tensor = store.gate(similarity.clone())
    return weights.double().abs().log()


def gate_isr(
    store: Any, setting: Setting, log_gate: Callable[[Any, Tensor], Tensor] = _log_abs_gate
) -> float:
    """Return the ISR of a store whose weights are its gate times its decay."""
    keep, count, age = setting.keep, setting.memories, setting.age
    total, squares = float(geometric_sum(keep, count)), float(geometric_sum(keep**2, count))
    if age is None:
        return isr_from_moments(
            store, setting, count - 1, (count - 2) * (total**2 / squares - 1), log_gate
        )
    if (decay := keep**age) < 1e-100:
        return math.inf
    others = squares / decay**2 - 1
    return isr_from_moments(store, setting, others, (total / decay - 1) ** 2 - others, log_gate)


def isr_from_moments(
    store: Any,
    setting: Setting,
    others: float,
    pairs: float,
    log_gate: Callable[[Any, Tensor], Tensor],
    log_share: Tensor | float = 0.0,
) -> float:
    """Return the formula above, in which `others` is A and `pairs` is B.

    `log_share` is the log of the chance that a memory at each cosine gets any weight.
    """
    cosines, log_chance = setting.cosines()
    if others <= 0:
        return 0.0
    # This works in logarithms, because an exponential gate overflows even float64.
    log_signal = log_gate(store, torch.tensor([[setting.similarity]], dtype=torch.float64))
    if log_signal == -math.inf:
        return math.inf
    log_weight, log_chance = log_gate(store, cosines) - log_signal, log_chance + log_share
    squared = others * (2 * log_weight + log_chance).exp().sum()
    if setting.mean_share and pairs > 0:
        sign = torch.where(store.gate(cosines.clone()) < 0, -1, 1)
        mean = (sign * (log_weight + log_chance).exp()).sum()
        squared += pairs * setting.mean_share * mean**2
    return float(squared.sqrt())
