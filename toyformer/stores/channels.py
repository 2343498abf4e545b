"""Stores in which each channel of the key, and so each row of W, decays at its own rate."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from toyformer.stores.delta import Delta
from toyformer.stores.kernels.delta import ChannelDecayDeltaKernel
from toyformer.stores.kernels.linear import LinearKernel
from toyformer.stores.options import Option, PerChannel
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.runtime.tensors import Key, Matrix, Value
from toyformer.stores.theory.linear import gla_isr


@dataclass(frozen=True)
class _ChannelDecayStore(RecurrentStore):
    """By default, `channel_keep` is e^(−1/τ), with time scales τ that range from d/8 to 8d."""

    family = "channels"
    token_inputs: ClassVar = {"channel_keep": PerChannel(4.0)}

    def default_inputs(self, dim: int) -> dict[str, Option]:
        time_scales = dim * torch.logspace(-1, 1, dim, base=8, dtype=torch.float64)
        return {"channel_keep": torch.exp(-1 / time_scales)}


class Gla(_ChannelDecayStore):
    """Gated linear attention (arXiv 2312.06635), without its output gate."""

    about = (
        "This is linear attention with per-channel decay, as in GLA. Rows of the state that decay "
        "quickly hold only the last few memories, and rows that decay slowly hold many."
    )
    needs_unit_keys = False
    builtin_kernel = LinearKernel
    builtin_formula = gla_isr

    def write(
        self,
        W: Matrix,
        key: Key,
        value: Value,
        strength: Option = 1.0,
        keep: Option = 1.0,
        channel_keep: Option = 1.0,
    ) -> Matrix:
        W = keep * (channel_keep * W.T).T
        return W + strength * torch.outer(key, value)


@dataclass(frozen=True)
class Kda(_ChannelDecayStore, Delta):
    """Kimi Delta Attention (arXiv 2510.26692), without its convolution and output gate."""

    about = (
        "This is the delta rule with per-channel decay, as in Kimi Linear. Each row of the state "
        "decays at its own rate, and a write replaces the value that its key recalled before."
    )
    builtin_kernel = ChannelDecayDeltaKernel

    def write(
        self,
        W: Matrix,
        key: Key,
        value: Value,
        strength: Option = 1.0,
        keep: Option = 1.0,
        channel_keep: Option = 1.0,
    ) -> Matrix:
        W = (channel_keep * W.T).T
        return super().write(W, key, value, strength, keep)
