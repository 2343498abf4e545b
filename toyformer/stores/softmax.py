"""Attention, and the rules that sharpen it as the context grows."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import torch
from torch import Tensor

from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels.attention import AttentionKernel
from toyformer.stores.learning import StartByLayer, learned
from toyformer.stores.options import Bounds, Option
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.log_decay import is_above_log_zero
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Queries, Weights
from toyformer.stores.theory.attention import softmax_isr


def softmax(scores: Weights) -> Weights:
    """Return the softmax of the scores, or zeros for a query that sees no memory at all."""
    has_any_memory = is_above_log_zero(scores.detach().amax(-1, keepdim=True))
    return scores.softmax(-1) * has_any_memory


@dataclass(frozen=True)
class Softmax(GatedStore):
    """Attention (arXiv 1706.03762) without positions, with weights ∝ strength × decay × e^(βs).

    β = √d unless it is given. Transformers divide by √d because their keys have length √d; with
    unit keys the same sharpness is β = √d.
    """

    beta: Annotated[Option | None, Bounds(low=0, without=0)] = learned(
        StartByLayer(context=10.0, weight=1.0), bare=None, positive=True
    )
    family = "softmax"
    about = (
        "This is standard softmax attention. It keeps every key and value, and gives the largest "
        "weight to the key that is nearest the query."
    )
    builtin_kernel: ClassVar[type[Backend]] = AttentionKernel
    builtin_formula = softmax_isr

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        return softmax(self.scores(queries @ memories.keys.mT, memories))

    def scores(self, similarity: Weights, memories: Memories) -> Weights:
        """Return βs + log(strength × decay), since scaling a weight adds to its exponent."""
        beta = self.effective_beta(memories.visible_count().to(similarity.dtype), memories.dim)
        return beta * similarity + memories.log_write_weights()

    def effective_beta(self, memories: Tensor, dim: int) -> Tensor:
        """Return β for a query that sees this many memories."""
        beta = math.sqrt(dim) if self.beta is None else self.beta
        return beta * self.sharpening(memories.clamp(min=1))

    def sharpening(self, memories: Tensor) -> Tensor:
        """Return the factor by which β grows when a query sees this many memories."""
        return torch.ones_like(memories)

    def gate(self, similarity: Weights) -> Weights:
        """Return a weight relative to a perfect match's, so that the normaliser cancels.

        Only predictions and streaming use this. They first call `with_defaults_for`, which sets β.
        """
        beta = 1.0 if self.beta is None else self.beta
        return torch.exp(beta * (similarity - 1))

    def with_defaults_for(self, dim: int, memories: float) -> Self:
        return super().with_defaults_for(dim, memories).with_defaults(beta=math.sqrt(dim))

    @staticmethod
    def plain_softmax(beta: Option | None) -> "Softmax":
        """Return plain `softmax`, to which kernels reduce its variants."""
        return Softmax(beta)


@dataclass(frozen=True)
class _LengthScaledSoftmax(Softmax):
    """A softmax whose β depends on the number of memories M and on a reference length L."""

    length: Annotated[int | None, Bounds(low=2, whole=True)] = None

    @property
    def log_length(self) -> float:
        return math.log(max(self.length or 1024, 2))

    def with_defaults_for(self, dim: int, memories: float) -> Self:
        """Return a copy with the sharpening multiplied into β, because `gate` does not know M."""
        beta = self.effective_beta(torch.tensor(memories, dtype=torch.float64), dim)
        store = super().with_defaults_for(dim, memories)
        return store.with_options(beta=beta if beta.requires_grad else float(beta))


class ScalableSoftmax(_LengthScaledSoftmax):
    """β = β₀ ln M / ln L, as in Scalable-Softmax (arXiv 2501.19399)."""

    about = (
        "This is Scalable-Softmax: attention that gets steadily sharper as more memories are "
        "stored."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return memories.log() / self.log_length


class LogNSoftmax(_LengthScaledSoftmax):
    """β = β₀ max(1, ln M / ln L), as in Qwen (arXiv 2309.16609)."""

    about = (
        "This is softmax attention with Qwen's log-n scaling. It gets sharper once the number of "
        "memories passes a set length."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return (memories.log() / self.log_length).clamp(min=1)


class YarnSoftmax(_LengthScaledSoftmax):
    """β = β₀ max(1, 1 + 0.1 ln(M / L))², as in YaRN (arXiv 2309.00071), without its positions."""

    about = (
        "This is softmax attention with YaRN's temperature scaling. It gets sharper once the "
        "number of memories passes a set length."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return (1 + 0.1 * (memories.log() - self.log_length)).clamp(min=1) ** 2
