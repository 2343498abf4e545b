"""Seeded random numbers. Each purpose has a stream of its own, so no two can meet."""

import math
import zlib

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_QUANTILES = torch.special.ndtri((torch.arange(2**16) + 0.5) / 2**16).numpy()


def seed_for(purpose: str, *numbers: int) -> int:
    """A seed that depends on the purpose and on every one of the numbers."""
    entropy = [zlib.crc32(purpose.encode()), len(numbers), *numbers]
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint32)[0])


def generator(purpose: str, *numbers: int) -> torch.Generator:
    """Always on the CPU, so that a seed means the same on every device."""
    return torch.Generator().manual_seed(seed_for(purpose, *numbers))


def unit_vectors(random: torch.Generator, *shape: int) -> Tensor:
    """Vectors drawn evenly from the unit sphere; the last dimension is theirs."""
    return normalize(torch.randn(shape, generator=random), dim=-1)


def many_unit_vectors(seed: int, *shape: int) -> Tensor:
    """`unit_vectors` for millions at a time, where `randn` would take most of an experiment.

    Each coordinate is one of 65,536 evenly spaced quantiles of the normal distribution.
    """
    count = math.prod(shape)
    bits = np.random.SFC64(seed).random_raw(math.ceil(count / 4)).view(np.uint16)[:count]
    vectors = torch.from_numpy(_QUANTILES.take(bits, mode="wrap")).view(shape)
    return normalize(vectors, dim=-1, out=vectors)


def growing_unit_vectors(purpose: str, seed: int, count: int, dim: int) -> Tensor:
    """Unit vectors of which the first stay the same when more are asked for."""
    random = np.random.default_rng(seed_for(purpose, seed))
    return normalize(torch.from_numpy(random.standard_normal((count, dim), np.float32)), dim=-1)


def noisy_queries(random: torch.Generator, keys: Tensor, similarity: float) -> Tensor:
    """Unit vectors whose cosine to their own unit key is exactly `similarity`."""
    if similarity == 1:
        return keys
    noise = torch.randn(keys.shape, generator=random).to(keys)
    aside = normalize(noise - (noise * keys).sum(-1, keepdim=True) * keys, dim=-1)
    queries: Tensor = similarity * keys + (1 - similarity**2) ** 0.5 * aside
    return queries
