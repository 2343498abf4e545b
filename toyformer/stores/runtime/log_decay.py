"""Products of decay factors (`keep`), computed as sums of logs.

Each sum is added up directly, never taken as the difference of two cumulative sums, which would
lose its precision after a decay factor near 0.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.stores.runtime.tensors import PerMemoryColumn, Weights

LOG_ZERO = -1e30
"""A stand-in for the log of 0. It is finite, because −∞ would put NaN in the gradients."""


def safe_log(column: PerMemoryColumn) -> PerMemoryColumn:
    """Return the log, with `LOG_ZERO` and a zero gradient where the input is 0."""
    positive = column > 0
    return torch.where(positive, torch.where(positive, column, 1).log(), LOG_ZERO)


def is_above_log_zero(log: Tensor) -> Tensor:
    """Return False where a sum of logs includes `LOG_ZERO`."""
    return log > LOG_ZERO / 2


def log_decay_to_end(log_keep: PerMemoryColumn) -> PerMemoryColumn:
    """Return the log of each memory's total decay once the last memory is written."""
    return pad(log_keep, (0, 0, 0, 1)).flip(-2).cumsum(-2).flip(-2)[..., 1:, :]


def pairwise_log_decay(log_keep: PerMemoryColumn) -> Weights:
    """Return, at row t and column i, the log of memory i's decay once memory t is written."""
    count = log_keep.shape[-2]
    return log_keep.mT.expand(*log_keep.shape[:-2], count, count).triu(1).cumsum(-1).mT
