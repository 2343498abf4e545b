"""Attention that does not treat all memories alike: it decays them, or attends to only a few."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch

from toyformer.stores.base import DecayingStore
from toyformer.stores.kernels.blocks import BlockwiseKernel
from toyformer.stores.kernels.window import WindowKernel
from toyformer.stores.options import Bounds
from toyformer.stores.runtime.log_decay import LOG_ZERO, is_above_log_zero
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Queries, Weights
from toyformer.stores.softmax import Softmax, softmax
from toyformer.stores.theory.attention import top_k_isr, window_isr


@dataclass(frozen=True)
class ForgettingAttention(DecayingStore, Softmax):
    """`softmax` with decay (arXiv 2503.02130). With a fixed decay, it is ALiBi's penalty on age."""

    family = "selective"
    about = (
        "This is softmax attention with decay, so older memories get less weight. If two memories "
        "have the same key, the later one wins."
    )


@dataclass(frozen=True)
class Window(Softmax):
    """`softmax` over the last `size` memories that were written: d of them unless it is given.

    This is sliding-window attention (arXiv 2004.05150), without tokens that every query sees.
    """

    size: Annotated[int | None, Bounds(low=1, high=2**60, whole=True)] = None
    family = "selective"
    about = (
        "This is sliding-window attention. It recalls the most recent memories sharply, and "
        "forgets everything outside the window."
    )
    forgets = True
    builtin_kernel = WindowKernel
    builtin_formula = window_isr

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        scores = self.scores(queries @ memories.keys.mT, memories)
        too_old = memories.age() >= min(self.window_size(memories.dim), memories.length)
        return softmax(scores.masked_fill(too_old, LOG_ZERO))

    def window_size(self, dim: int) -> int:
        return self.size or dim


@dataclass(frozen=True)
class TopK(Softmax):
    """`softmax` over the `k` keys nearest the query, whatever their write strength and decay.

    This is top-k attention (arXiv 2106.06899), with an exact search.
    """

    k: Annotated[int, Bounds(low=1, high=2**60, whole=True)] = 4
    family = "selective"
    about = (
        "This is top-k attention. It keeps every memory but attends only to the few keys that are "
        "nearest the query, so the others cannot interfere."
    )
    builtin_kernel = BlockwiseKernel
    builtin_formula = top_k_isr

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        similarity = queries @ memories.keys.mT
        scores = self.scores(similarity, memories)
        candidates = similarity.detach().where(is_above_log_zero(scores), -math.inf)
        nearest = candidates.topk(min(self.k, memories.length), sorted=False).indices
        weights = softmax(scores.gather(-1, nearest))
        return torch.zeros_like(scores).scatter(-1, nearest, weights)
