"""The ISR of the stores that divide by a sum of weights."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from toyformer.stores.runtime.log_decay import LOG_ZERO
from toyformer.stores.theory.gates import gate_isr, isr_from_moments
from toyformer.stores.theory.setting import Setting, pooled_isr

if TYPE_CHECKING:
    from toyformer.stores.selective import TopK, Window
    from toyformer.stores.softmax import Softmax


def softmax_isr(store: Softmax, setting: Setting) -> float:
    """Return the ISR. For one age or with no decay, the normaliser cancels and `gate_isr` holds."""
    if setting.age is not None or setting.keep == 1 or setting.memories == 1:
        return gate_isr(store, setting, _softmax_log_gate)
    ages, counts = setting.all_ages()
    log_decays = ages * (math.log(setting.keep) if setting.keep else LOG_ZERO)
    return _pooled_softmax_isr(store, setting, log_decays, counts)


def window_isr(store: Window, setting: Setting) -> float:
    """Return the ISR of a softmax in which each memory has decayed either fully or not at all."""
    span, count = store.window_size(setting.dim), setting.memories
    if count > span and setting.age is None:
        log_decays, counts = torch.tensor(
            [[0, LOG_ZERO], [span, count - span]], dtype=torch.float64
        )
        return _pooled_softmax_isr(store, setting, log_decays, counts)
    if (setting.age or 0) >= span:
        return math.inf
    return gate_isr(
        store, dataclasses.replace(setting, memories=min(count, span), age=None), _softmax_log_gate
    )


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


def _pooled_softmax_isr(
    store: Softmax, setting: Setting, log_decays: Tensor, counts: Tensor
) -> float:
    """Return the ISR over all ages of a softmax whose memories have decayed by different amounts.

    The normaliser Z does not cancel here, since it is large when a new memory is asked for and
    small for an old one. Written as 1/Z² = ∫ t e^(−tZ) dt, it splits into a factor for each memory,
    and each factor is an average over that memory's cosine alone.
    """
    cosines, log_chance = (x[0] for x in setting.cosines())
    subset = cosines.argsort()[:: max(1, len(cosines) // 512)]
    cosines, log_chance = cosines[subset], log_chance[subset].log_softmax(0)
    beta = min(float(store.beta or 1), 500)
    log_t = torch.arange(-math.log(setting.memories) - 10, 2 * beta + 4, 0.25, dtype=torch.float64)

    # For a memory that has not decayed: log E[e^(−tw)], and the mean of (tw)² under that factor.
    tw = (log_t[:, None] + beta * (cosines - 1)).clamp(max=20).exp()
    tables = (log_chance - tw).logsumexp(1), ((log_chance - tw).softmax(1) * tw**2).sum(1)
    shifted = log_t[:, None] + log_decays  # Decaying a memory is the same as a smaller t.
    log_factor, square = (torch.tensor(np.interp(shifted, log_t, x, left=0)) for x in tables)

    target = (shifted + beta * (setting.similarity - 1)).clamp(max=20).exp()
    factors = ((log_factor @ counts)[:, None] - log_factor - target).clamp(max=0).exp()
    others = (square @ counts)[:, None] - square
    return pooled_isr(factors * others, factors * target**2, counts)
