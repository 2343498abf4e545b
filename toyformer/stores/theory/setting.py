"""What the stores' formulas for ISR share: the setting, and averages over cosines and ages."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from toyformer.errors import InputError

QUADRATURE_NODES = 2**14


@dataclass(frozen=True)
class Setting:
    """The arguments of `Store.predicted_isr`, the store's decay, and perhaps real keys' cosines."""

    memories: float
    dim: int
    similarity: float = 1.0
    mean_share: float = 0.0
    age: float | None = None
    median: bool = False
    sample: Tensor | None = None
    keep: float = 1.0

    def __post_init__(self) -> None:
        for name, value, low, high in [
            ("memories", self.memories, 0, math.inf),
            ("dim", self.dim, 1, math.inf),
            ("similarity", self.similarity, -1, 1),
            ("mean_share", self.mean_share, 0, 1),
            ("age", self.age or 0, 0, max(self.memories - 1, 0)),
        ]:
            if not low <= value <= high:
                raise InputError(f"{name} must lie between {low} and {high}, not {value}")

    @property
    def target_age(self) -> float:
        """The age of the memory that is asked for, which is the oldest unless `age` is given."""
        return self.memories - 1 if self.age is None else self.age

    def cosines(self) -> tuple[Tensor, Tensor]:
        """Return the cosines between two keys, as a row, and the log probability of each."""
        if self.sample is None:
            return _random_cosines(self.dim)
        cosines = self.sample.double()[None]
        return cosines, torch.full_like(cosines, -math.log(cosines.numel()))

    def all_ages(self) -> tuple[Tensor, Tensor]:
        """Return ages and how many memories each stands for. Old ages are grouped into bins."""
        edges = np.floor(np.geomspace(1, self.memories, 512)[:-1])
        edges = np.unique([0, *edges, self.memories])
        counts = np.diff(edges)
        return torch.tensor(edges[:-1] + np.maximum(counts - 1, 0) / 2), torch.tensor(counts)


def geometric_sum(ratio: float, terms: Tensor | float) -> Tensor:
    """Return the sum of the first `terms` terms of 1 + ratio + ratio² + ..."""
    terms = torch.as_tensor(terms, dtype=torch.float64).clamp(min=0)
    return terms if ratio == 1 else (1 - ratio**terms) / (1 - ratio)


def isr_of_squares(interference: Tensor, signal: Tensor) -> float:
    """Return the ISR from the mean squared lengths of the interference and the signal."""
    return float((interference.clamp(min=0) / signal).sqrt()) if signal > 0 else math.inf


@functools.lru_cache(maxsize=32)
def _random_cosines(dim: int) -> tuple[Tensor, Tensor]:
    """Return quadrature nodes and log probabilities for the cosine of two random unit vectors.

    The angle has density ∝ sin^(d − 2), which unlike the cosine's is smooth at both ends.
    """
    if dim == 1:
        cosines = torch.tensor([[-1.0, 1.0]], dtype=torch.float64)
        return cosines, torch.full_like(cosines, math.log(0.5))
    angles = (
        (torch.arange(QUADRATURE_NODES, dtype=torch.float64)[None] + 0.5)
        * math.pi
        / QUADRATURE_NODES
    )
    return angles.cos(), ((dim - 2) * angles.sin().log()).log_softmax(-1)
