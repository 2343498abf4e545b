"""The ISR of the stores that divide by a sum of weights."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from toyformer.stores.theory.gates import gate_isr, isr_from_moments
from toyformer.stores.theory.setting import Setting

if TYPE_CHECKING:
    from toyformer.stores.selective import TopK, Window
    from toyformer.stores.softmax import Softmax


def softmax_isr(store: Softmax, setting: Setting) -> float:
    """Return the ISR. The normaliser cancels in one recall's ratio, so `gate_isr` holds."""
    return gate_isr(store, setting, _softmax_log_gate)


def window_isr(store: Window, setting: Setting) -> float:
    """Return the ISR of a softmax over the window, or infinity once the memory has left it."""
    size = store.window_size(setting.dim)
    if setting.target_age > size - 1:
        return math.inf
    inside = dataclasses.replace(setting, memories=min(setting.memories, size), age=None)
    return softmax_isr(store, inside)


def top_k_isr(store: TopK, setting: Setting) -> float:
    """Return the ISR of a gate for which a memory counts only if fewer than k others are nearer."""
    others, weighed = setting.memories - 1, store.k - 1
    if others <= weighed:
        return gate_isr(store, setting, _softmax_log_gate)
    cosines, log_chance = setting.cosines()
    chance, order = log_chance.exp(), cosines[0].argsort(descending=True)
    nearer = (chance[:, order].cumsum(1) - chance[:, order] / 2)[:, order.argsort()]
    beats_target = cosines > setting.similarity
    share = _binomial_cdf(weighed - 1 + beats_target.int(), others - 1, nearer)
    found = float(_binomial_cdf(torch.tensor(weighed), others, (chance * beats_target).sum()))
    pairs = others**2 * (1 - 1 / max(weighed, 1))
    isr = isr_from_moments(store, setting, others, pairs, _softmax_log_gate, share.log())
    return isr / math.sqrt(found) if found else math.inf


def _softmax_log_gate(store: Any, similarity: Tensor) -> Tensor:
    """Return the log of the gate without computing the gate, which could overflow."""
    return (similarity - 1).mul_(store.beta)


def _binomial_cdf(successes: Tensor, trials: float, chance: Tensor) -> Tensor:
    """Return the binomial distribution function, for a number of trials that need not be whole."""
    from scipy.special import betaincc  # SciPy is slow to import.

    most = successes.double()
    tail = betaincc((most + 1).numpy(), (trials - most).numpy(), chance.clamp(0, 1).numpy())
    return torch.where(most < 0, 0, torch.where(most >= trials, 1, torch.tensor(tail)))
