"""Attention, the rules that sharpen it as the context grows, and attention that fades."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from toyformer.stores import blocks, fading_attention
from toyformer.stores.batched import BatchedStore, Fading
from toyformer.stores.fading import LOG_ZERO, log_fades, safe_log, sum_of_later
from toyformer.stores.gated import GatedStore
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.predictions import Setting, pooled_softmax_isr
from toyformer.stores.shapes import (
    Column,
    Keys,
    Memories,
    Queries,
    Recalled,
    Values,
    Weights,
    is_traced,
)


@dataclass(frozen=True)
class Softmax(GatedStore):
    """Weigh by strength × fade × e^(βs), divided by the sum over all memories.

    β = √d unless it is given. Transformers divide by √d because their keys have length √d; with
    unit keys the same sharpness is β = √d.
    """

    beta: Annotated[Option | None, Bounds(low=0, without=0)] = None
    family: ClassVar[str] = "softmax"
    about: ClassVar[str] = (
        "A transformer's attention. It keeps every key and value, and gives nearly all the "
        "weight to the key that is nearest the query."
    )

    def gate(self, similarity: Weights) -> Weights:
        """A weight relative to a perfect match's. The normaliser cancels in any such ratio."""
        return Softmax._log_gate(self, similarity).exp_()

    def sharpening(self, memories: Tensor) -> Tensor:
        """What β is multiplied by when a query sees this many memories."""
        return torch.ones_like(memories)

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        scores = self._scores(queries, memories, causal)
        if memories.strength is None:
            return scores.softmax(-1)
        return scores.softmax(-1) * is_there(scores.detach().amax(-1, keepdim=True))

    def _scores(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        """βs + log strength + log fade. Causal queries are those of the last tokens."""
        queries, keys = self._with_logs(queries, memories, causal)
        if not causal:
            return queries @ keys.mT
        asked, count = queries.shape[1], memories.count
        future = queries.new_ones(asked, count, dtype=torch.bool).triu(count - asked + 1)
        scores = queries @ keys.mT
        if memories.keep is not None:
            scores = scores + log_fades(memories.keep, asked, causal)
        return scores.masked_fill(future, -math.inf)

    def _with_logs(
        self, queries: Queries, memories: Memories, causal: bool
    ) -> tuple[Queries, Keys]:
        """Multiplying a weight adds to its exponent: one more coordinate in keys and queries."""
        queries, logs = queries * self._beta(queries, memories, causal), _logs(memories, causal)
        if logs is None:
            return queries, memories.keys
        return pad(queries, (0, 1), value=1), torch.cat([memories.keys, logs], -1)

    def _beta(self, queries: Queries, memories: Memories, causal: bool) -> Tensor:
        base = math.sqrt(queries.shape[-1]) if self.beta is None else self.beta
        seen = _memories_seen(memories, queries.shape[1], causal)
        return base * self.sharpening(seen.clamp(min=1).to(queries.dtype))

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        if causal and queries.shape[1] < memories.count:
            return blocks.recall_by_rows(self, queries, memories, causal)
        if causal and memories.keep is not None:
            if is_traced() or blocks.fits_one_block(queries, memories.keys):
                return blocks.recall_by_rows(self, queries, memories, causal)
            sharpened = queries * self._beta(queries, memories, causal)
            return fading_attention.attend(Softmax(beta=1), sharpened, memories)
        queries, keys = self._with_logs(queries, memories, causal)
        recalled = attend(queries, keys, memories.values, causal)
        if memories.strength is None:
            return recalled
        if causal:
            return recalled * (_memories_seen(memories, queries.shape[1], causal) > 0)
        return recalled * is_there(keys[..., -1:]).any(1, keepdim=True)

    def at(self, dim: int, memories: float) -> GatedStore:
        base = math.sqrt(dim) if self.beta is None else self.beta
        if type(self).sharpening is Softmax.sharpening:
            return self.with_options(beta=base)
        beta = base * float(self.sharpening(torch.tensor(max(memories, 1), dtype=torch.float64)))
        return Softmax(beta) if type(self).gate is Softmax.gate else self.with_options(beta=beta)

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"beta": Learnable(10.0 if unit_keys else 1.0)}

    def gate_in_place(self, similarity: Weights) -> Weights:
        beta = 1.0 if self.beta is None else self.beta
        return similarity.sub_(1).mul_(beta / math.log(2)).exp2_()  # twice as fast as `exp_`

    def _log_gate(self, similarity: Tensor) -> Tensor:
        beta = 1.0 if self.beta is None else self.beta  # `at` sets it wherever d is known
        return (similarity - 1).mul_(beta)

    # Strength and fade count in the normaliser too, so they cannot be multiplied into the values.
    _state_shapes = BatchedStore._state_shapes
    _write = BatchedStore._write
    _read = BatchedStore._read
    _continue = BatchedStore._continue


@dataclass(frozen=True)
class ForgettingAttention(Fading, Softmax):
    """`softmax` with a keep."""

    family: ClassVar[str] = "selective"
    about: ClassVar[str] = (
        "Softmax attention in which older memories count for less, so that the latest of two "
        "memories with the same key wins."
    )

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return memories * (dim + value_dim + 1)

    def _predicted_isr(self, setting: Setting) -> float:
        keep = self._own_keep(setting.dim)
        if setting.age is not None or keep == 1 or setting.memories == 1:
            return super()._predicted_isr(setting)
        ages, counts = setting.all_ages()
        faded = ages * (math.log(keep) if keep else LOG_ZERO)
        return pooled_softmax_isr(setting, float(self.beta or 1), faded, counts)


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

    about: ClassVar[str] = (
        "Softmax attention that gets steadily sharper as more memories are stored."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return memories.log() / self.log_length


@dataclass(frozen=True)
class LogNSoftmax(_LengthRule):
    """β = β₀ max(1, ln M / ln L), as in Qwen."""

    about: ClassVar[str] = (
        "Softmax attention that gets sharper once the memories pass a set number, by Qwen's rule."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return (memories.log() / self.log_length).clamp(min=1)


@dataclass(frozen=True)
class YarnSoftmax(_LengthRule):
    """β = β₀ max(1, 1 + 0.1 ln(M / L))², as in YaRN."""

    about: ClassVar[str] = (
        "Softmax attention that gets sharper once the memories pass a set number, by YaRN's rule."
    )

    def sharpening(self, memories: Tensor) -> Tensor:
        return (1 + 0.1 * (memories.log() - self.log_length)).clamp(min=1) ** 2


def is_there(scores: Tensor) -> Tensor:
    """False for a memory that was never written, or has been cleared."""
    return scores > LOG_ZERO / 2


def _logs(memories: Memories, causal: bool) -> Column | None:
    """The part of a memory's log weight that is the same for every query."""
    logs = None if memories.strength is None else safe_log(memories.strength)
    if causal or memories.keep is None:
        return logs
    fades = sum_of_later(safe_log(memories.keep))
    return fades if logs is None else logs + fades


def _memories_seen(memories: Memories, asked: int, causal: bool) -> Tensor:
    count, device = memories.count, memories.keys.device
    if memories.strength is None:
        return torch.arange(count - (asked if causal else 1), count, device=device)[:, None] + 1
    written = memories.strength > 0
    return written.cumsum(1)[:, -asked:] if causal else written.sum(1, keepdim=True)


def attend(
    queries: Queries, keys: Keys, values: Values, causal: bool, bias: Weights | None = None
) -> Recalled:
    """softmax(QKᵀ + bias) V. The bias must need no gradient."""
    dim, value_dim = keys.shape[-1], values.shape[-1]
    if dim != value_dim and blocks.fits_one_block(queries, keys):
        scores = queries @ keys.mT if bias is None else torch.baddbmm(bias, queries, keys.mT)
        if causal:
            future = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1)
            scores = scores.masked_fill(future, -math.inf)
        return scores.softmax(-1) @ values
    # The fused kernel silently forms the whole matrix unless its inputs are 4-D and equally wide.
    width = max(dim, value_dim)
    width += -width % 8  # on CUDA, that width must also be a multiple of 8
    queries, keys, values = (
        (x if x.shape[-1] == width else pad(x, (0, width - x.shape[-1]))).contiguous()[None]
        for x in (queries, keys, values)
    )
    mask = None if bias is None else bias[None]
    attended = scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal, scale=1)
    # A copy, since the kernel's backward pass needs its output, and the caller may add to it.
    return attended[..., :value_dim].squeeze(0).clone()
