"""Seeded random numbers. Each purpose has its own stream, independent of all the others."""

import contextlib
import math
import threading
import zlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_NORMAL_QUANTILES = torch.special.ndtri((torch.arange(2**16) + 0.5) / 2**16).numpy()
_GLOBAL_RNG_LOCK = threading.RLock()


def seed_for(purpose: str, *numbers: int) -> int:
    """Return a seed that depends on the purpose and on every one of the numbers."""
    entropy = [zlib.crc32(purpose.encode()), len(numbers), *numbers]
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint32)[0])


def generator(purpose: str, *numbers: int) -> torch.Generator:
    """Return a seeded CPU generator, so that a seed gives the same numbers on every device."""
    return torch.Generator().manual_seed(seed_for(purpose, *numbers))


@contextlib.contextmanager
def seeded_global_rng(purpose: str) -> Iterator[None]:
    """Seed the CPU's global generator for a user's code, and restore its state afterwards."""
    with _GLOBAL_RNG_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_for(purpose))
        yield


def unit_vectors(rng: torch.Generator, *shape: int) -> Tensor:
    """Sample vectors uniformly from the unit sphere. The last dimension is the vectors' own."""
    return normalize(torch.randn(shape, generator=rng), dim=-1)


def fast_unit_vectors(seed: int, *shape: int) -> Tensor:
    """Sample unit vectors quickly, for sizes at which `randn` would dominate an experiment.

    Each coordinate is one of 65,536 evenly spaced quantiles of the normal distribution.
    """
    count = math.prod(shape)
    bits = np.random.SFC64(seed).random_raw(math.ceil(count / 4)).view(np.uint16)[:count]
    vectors = torch.from_numpy(_NORMAL_QUANTILES.take(bits, mode="wrap")).view(shape)
    return normalize(vectors, dim=-1, out=vectors)


def prefix_stable_unit_vectors(purpose: str, seed: int, count: int, dim: int) -> Tensor:
    """Sample unit vectors such that a larger `count` leaves the earlier vectors unchanged."""
    rng = np.random.default_rng(seed_for(purpose, seed))
    return normalize(torch.from_numpy(rng.standard_normal((count, dim), np.float32)), dim=-1)


def noisy_queries(rng: torch.Generator, keys: Tensor, similarity: float) -> Tensor:
    """Return a unit query for each unit key, whose cosine to that key is exactly `similarity`."""
    if similarity == 1:
        return keys
    noise = torch.randn(keys.shape, generator=rng).to(keys)
    orthogonal = normalize(noise - (noise * keys).sum(-1, keepdim=True) * keys, dim=-1)
    queries: Tensor = similarity * keys + (1 - similarity**2) ** 0.5 * orthogonal
    return queries
