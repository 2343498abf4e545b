"""The ISR of any activation σ: ISR² = (A E[σ(s)²] + B ρ E[σ(s)]²) / σ(c)².

With no decay, A = M − 1 counts the other memories and B = (M − 1)(M − 2) their pairs. That law is a
ratio of mean squares. Where a few near keys cause most of the interference, the median lies far
below it. With x = σ(s)², and x* the median of the largest of the n = M − 1 other memories' x,

    median ISR² ≈ (x* + (n − 1) E[x | x ≤ x*]) / σ(c)²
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
    keep, count = setting.keep, setting.memories
    if (decay := keep**setting.target_age) < 1e-70:
        return math.inf
    # These sum the other memories' decays, relative to the target's, to the powers 1, 2 and 4.
    total, others, fourth = (
        float(geometric_sum(keep**power, count)) / decay**power - 1 for power in (1, 2, 4)
    )
    # Unequal decays act like a smaller number of equal ones.
    draws = max(others**2 / fourth, 1) if setting.median and fourth > 0 else None
    return isr_from_moments(store, setting, others, total**2 - others, log_gate, draws=draws)


def isr_from_moments(
    store: Any,
    setting: Setting,
    others: float,
    pairs: float,
    log_gate: Callable[[Any, Tensor], Tensor],
    log_share: Tensor | float = 0.0,
    draws: float | None = None,
) -> float:
    """Return the formula above, in which `others` is A and `pairs` is B.

    `log_share` is the log of the chance that a memory at each cosine gets any weight. With `draws`,
    which is n, the result is the median.
    """
    cosines, log_chance = setting.cosines()
    if others <= 0:
        return 0.0
    # This works in logarithms, because an exponential gate overflows even float64.
    log_signal = log_gate(store, torch.tensor([[setting.similarity]], dtype=torch.float64))
    if log_signal == -math.inf:
        return math.inf
    log_weight, log_chance = log_gate(store, cosines) - log_signal, log_chance + log_share
    if draws is None:
        squared = others * (2 * log_weight + log_chance).exp().sum()
    else:
        log_largest = _median_of_largest(log_weight, log_chance, draws)
        log_chance = log_chance.where(log_weight <= log_largest, -math.inf).log_softmax(-1)
        rest = (draws - 1) * (2 * log_weight.clamp(max=log_largest) + log_chance).exp().sum()
        squared = others / draws * ((2 * log_largest).exp() + rest.nan_to_num(0, math.inf))
    if setting.mean_share and pairs > 0:
        sign = torch.where(store.gate(cosines.clone()) < 0, -1, 1)
        mean = (sign * (log_weight + log_chance).exp()).sum()
        squared += pairs * setting.mean_share * mean**2
    return float(squared.sqrt())


def _median_of_largest(values: Tensor, log_chance: Tensor, draws: float) -> Tensor:
    """Return the median of the largest of `draws` independent draws from a row of values."""
    ordered, order = values[0].sort(descending=True)
    chance_of_at_least = log_chance[0, order].exp().cumsum(0)
    # All the draws lie at or below it with a chance of one half.
    tail = -math.expm1(-math.log(2) / draws)
    return ordered[torch.searchsorted(chance_of_at_least, tail)]
