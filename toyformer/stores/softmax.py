"""Attention, and the rules that sharpen it as the context grows."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from toyformer.stores import blocks
from toyformer.stores.gated import GatedStore
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.shapes import Keys, Queries, Recalled, Values, Weights, batch_shape


@dataclass(frozen=True)
class Softmax(GatedStore):
    """Weigh by e^(βs), divided by the sum over all memories. β = √d unless it is given.

    Transformers divide by √d because their keys have length √d; with unit keys the same
    sharpness is β = √d.
    """

    beta: Annotated[Option | None, Bounds(low=0, without=0)] = None
    family: ClassVar[str] = "softmax"

    def gate(self, similarity: Weights) -> Weights:
        """A weight relative to a perfect match's. The normaliser cancels in any such ratio."""
        return Softmax._log_gate(self, similarity).exp_()

    def gate_in_place(self, similarity: Weights) -> Weights:
        beta = 1.0 if self.beta is None else self.beta
        return similarity.sub_(1).mul_(beta / math.log(2)).exp2_()  # twice as fast as `exp_`

    def _log_gate(self, similarity: Tensor) -> Tensor:
        beta = 1.0 if self.beta is None else self.beta  # `at` sets it wherever d is known
        return (similarity - 1).mul_(beta)

    def sharpening(self, memories: Tensor) -> Tensor:
        """What β is multiplied by when a query sees this many memories."""
        return torch.ones_like(memories)

    def weights(self, queries: Queries, keys: Keys, *, causal: bool = False) -> Weights:
        batch_shape(queries, keys, keys, None, causal)
        seen = _memories_seen(keys.new_ones(keys.shape[-2], 1, dtype=torch.bool), causal)
        return _softmax_weights(queries * self._beta(keys, seen), keys, causal)

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        everything = keys.new_ones(keys.shape[-2], 1, dtype=torch.bool)
        written = everything if strength is None else strength > 0
        seen = _memories_seen(written, causal)
        queries = queries * self._beta(keys, seen)
        if strength is None:
            return _attend(queries, keys, values, causal)
        # Multiplying a weight adds to its exponent: one more coordinate in keys and queries.
        log_strength = torch.where(written, torch.where(written, strength, 1).log(), -1e30)
        queries, keys = pad(queries, (0, 1), value=1), torch.cat([keys, log_strength], -1)
        return _attend(queries, keys, values, causal) * (seen > 0)

    def _beta(self, keys: Keys, seen: Tensor) -> Tensor:
        base = math.sqrt(keys.shape[-1]) if self.beta is None else self.beta
        counts = seen.clamp(min=1).to(torch.promote_types(keys.dtype, torch.float32))
        return (base * self.sharpening(counts)).to(keys.dtype)

    def at(self, dim: int, memories: float) -> GatedStore:
        base = math.sqrt(dim) if self.beta is None else self.beta
        count = torch.tensor(max(memories, 1), dtype=torch.float64)
        beta = base * float(self.sharpening(count))
        return Softmax(beta) if type(self).gate is Softmax.gate else self.with_options(beta=beta)

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"beta": Learnable(10.0 if unit_keys else 1.0)}


@dataclass(frozen=True)
class _LengthRule(Softmax):
    """β follows the number of memories M, measured against a reference length L."""

    length: Annotated[int | None, Bounds(low=2, whole=True)] = None

    @property
    def log_length(self) -> float:
        return math.log(max(self.length or 1024, 2))


@dataclass(frozen=True)
class ScalableSoftmax(_LengthRule):
    """β = β₀ ln M / ln L."""

    def sharpening(self, memories: Tensor) -> Tensor:
        return memories.log() / self.log_length


@dataclass(frozen=True)
class LogNSoftmax(_LengthRule):
    """β = β₀ max(1, ln M / ln L), as in Qwen."""

    def sharpening(self, memories: Tensor) -> Tensor:
        return (memories.log() / self.log_length).clamp(min=1)


@dataclass(frozen=True)
class YarnSoftmax(_LengthRule):
    """β = β₀ max(1, 1 + 0.1 ln(M / L))², as in YaRN."""

    def sharpening(self, memories: Tensor) -> Tensor:
        return (1 + 0.1 * (memories.log() - self.log_length)).clamp(min=1) ** 2


def _memories_seen(written: Tensor, causal: bool) -> Tensor:
    return written.cumsum(-2) if causal else written.sum(-2, keepdim=True)


def _softmax_weights(queries: Queries, keys: Keys, causal: bool) -> Weights:
    scores = queries @ keys.mT
    if causal:
        future = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = scores.masked_fill(future, -math.inf)
    return scores.softmax(-1)


def _attend(queries: Queries, keys: Keys, values: Values, causal: bool) -> Recalled:
    dim, value_dim = keys.shape[-1], values.shape[-1]
    if dim != value_dim and blocks.fits_one_block(queries, keys):
        return _softmax_weights(queries, keys, causal) @ values
    # The fused kernel silently forms the whole matrix unless its inputs are 4-D and equally wide.
    width = max(dim, value_dim)
    queries, keys, values = (
        (x if x.shape[-1] == width else pad(x, (0, width - x.shape[-1]))).contiguous()[None]
        for x in (queries, keys, values)
    )
    attended = scaled_dot_product_attention(queries, keys, values, is_causal=causal, scale=1.0)
    return attended[0, ..., :value_dim]
