"""The ISR of the recurrent stores that are not a gate."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch

from toyformer.stores.theory.setting import Setting, geometric_sum, isr_of_squares

if TYPE_CHECKING:
    from toyformer.stores.channels import Gla
    from toyformer.stores.delta import Delta
    from toyformer.stores.least_squares import LeastSquares
    from toyformer.stores.linear import RandomFeatures


def random_features_isr(store: RandomFeatures, setting: Setting) -> float:
    """Return the ISR. Over A and B, a weight has mean s² and variance (1 + 4s² + 3s⁴) / h."""
    cosines, log_chance = setting.cosines()
    second, fourth = (float((cosines**n * log_chance.exp()).sum()) for n in (2, 4))
    count, similarity = store.hidden_units(setting.dim), setting.similarity
    mean_square = fourth + (1 + 4 * second + 3 * fourth) / count
    # Two memories' weights share the query and the features, so they covary a little.
    mean_product = second**2 + (second + 7 * second**2) / count
    others = setting.memories - 1
    shared = max(others - 1, 0) * setting.mean_share * mean_product
    return math.sqrt(others * (mean_square + shared)) / similarity**2 if similarity else math.inf


def delta_isr(store: Delta, setting: Setting) -> float:
    """Return the ISR, by following the query back through the newer writes.

    Each multiplies its squared length by `length` on average, and the part of that which is
    still aimed at its own key by `aim`. A weight is odd in its key, so no mean adds up.
    """
    dim, count = setting.dim, setting.memories
    if setting.sample is not None or dim == 1:
        return math.nan
    rate, decay = float(store.step_size()), setting.keep**2
    erased = rate * (2 - rate)
    length = decay * (1 - erased / dim)
    aim = decay * (1 - 2 * rate / dim + 2 * rate**2 / (dim * (dim + 2)))
    age = torch.tensor(setting.target_age, dtype=torch.float64)
    signal = length**age / dim + (setting.similarity**2 - 1 / dim) * aim**age
    newer = geometric_sum(length, age)
    older = decay * (length**age - erased * signal) * geometric_sum(length, count - 1 - age)
    interference = newer + older
    if setting.median:
        # The target's weight is roughly normal, and the median of a squared normal is 0.455 σ².
        squared_mean = setting.similarity**2 * (decay * (1 - rate / dim) ** 2) ** age
        signal = torch.hypot(squared_mean, 0.455 * (signal - squared_mean))
        # What the newer writes add is a χ² with one term for each, whose median is below its mean.
        others = geometric_sum(length, torch.full_like(age, count - 1))
        at_age_zero = decay * (1 - erased * setting.similarity**2) * others
        shortfall = 1 - (1 - 2 / (9 * age.clamp(min=1))) ** 3
        interference = interference - shortfall * (interference - at_age_zero).clamp(min=0)
    return isr_of_squares(interference / dim, signal)


def gla_isr(store: Gla, setting: Setting) -> float:
    """Return the ISR. The weight of a memory of age a is Σ qᵢ kᵢ gᵢᵃ over the channels."""
    dim, aimed = setting.dim, setting.similarity**2
    if setting.sample is not None or dim == 1:
        return math.nan
    keeps = torch.as_tensor(store.default_inputs(dim)["channel_keep"])
    age = torch.tensor(setting.target_age, dtype=torch.float64)
    decays = keeps**age
    squares = decays.square().sum()
    along_key = (decays.sum() ** 2 + 2 * squares) / (dim * (dim + 2))
    across_key = (squares / dim - along_key) / (dim - 1)
    of_all_ages = ((1 - keeps ** (2 * setting.memories)) / (1 - keeps**2)).sum()
    signal = aimed * along_key + (1 - aimed) * across_key
    return isr_of_squares((of_all_ages - squares) / dim**2, signal)


def least_squares_isr(store: LeastSquares, setting: Setting) -> float:
    """Return the ISR. The weights average to zero, so the values' mean adds nothing."""
    memories, dim, similarity = setting.memories, setting.dim, setting.similarity
    ridge = float(store.penalty())
    if setting.sample is not None or (not ridge and setting.keep != 1):
        return math.nan
    if memories == 1:
        return 0.0
    if similarity == 0:
        return math.inf
    noise = (1 - similarity**2) / similarity**2
    if ridge:
        return _ridge_isr(setting, ridge, noise)
    if memories == dim:
        return math.inf if noise else 0.0
    if memories < dim:
        return math.sqrt(noise * memories / (dim - memories))
    return math.sqrt(memories / dim - 1 + noise * memories**2 / (dim * (memories - dim)))


def _ridge_isr(setting: Setting, ridge: float, noise: float) -> float:
    """Return the ISR for large d, where (H + λI)⁻¹ acts on any new key as a number m.

    With decays w of the other memories, m is the root of 1/m = λ + Σ w / (1 + wm) / d.
    """
    from scipy.optimize import brentq  # SciPy is slow to import.

    ages, counts = setting.all_ages()
    decays, share = setting.keep**ages, counts * (1 - 1 / setting.memories) / setting.dim

    def excess(log_m: float) -> float:
        m = math.exp(log_m)
        return m * (ridge + float(share @ (decays / (1 + decays * m)))) - 1

    m = math.exp(
        brentq(excess, -math.log(ridge + setting.memories) - 1, min(1 - math.log(ridge), 300))
    )
    crowding = share @ (decays * m / (1 + decays * m)) ** 2
    age = torch.tensor(setting.target_age, dtype=torch.float64)
    own = setting.keep**age * m
    interference = crowding / (1 - crowding).clamp(min=1e-15) * (1 / (1 + own) ** 2 + noise)
    return isr_of_squares(interference, (own / (1 + own)) ** 2)
