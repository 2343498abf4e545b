"""The whole model: tokens in, blocks of two memories each, and a glyph's pixels out."""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from toyformer.model import slots
from toyformer.model.layers import ContextMemory, Tokens
from toyformer.model.learned import Scalar
from toyformer.settings import ModelConfig

Glyphs = Float[Tensor, "batch count height width"]
L = TypeVar("L", bound=nn.Module)


class Block(nn.Module):
    """x + ContextMemory(norm(x)), then x + WeightMemory(norm(x)). Either may be absent."""

    def __init__(self, config: ModelConfig, length: int, causal: bool) -> None:
        super().__init__()
        self.context = slots.context_layer(config, length, causal)
        self.weight = slots.weight_layer(config)
        self.context_norm = (
            nn.Identity() if self.context is None else nn.RMSNorm(config.width, 1e-6)
        )
        self.weight_norm = nn.Identity() if self.weight is None else nn.RMSNorm(config.width, 1e-6)
        self.mix = MixWithPrevious(config.width) if causal and self.context is not None else None

    def forward(self, x: Tokens, memories: int | None, first: int = 0) -> Tokens:
        """The tokens from `first` on: of the last block's outputs, only the answers are needed."""
        normed = self.context_norm(x)
        x = x[:, first:]
        if self.context is not None and self.mix is not None:
            x = x + self.context(self.mix(normed))[:, first:]
        elif isinstance(self.context, ContextMemory):
            x = x + self.context(normed, memories, first=first)
        if self.weight is not None:
            x = x + self.weight(self.weight_norm(x))
        return x


class MixWithPrevious(nn.Module):
    """A causal convolution of width 2, by which a glyph's token learns the key before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.full((2, width), 0.5))

    def forward(self, x: Tokens) -> Tokens:
        return self.shares[0] * pad(x, (0, 0, 1, -1)) + self.shares[1] * x


class Transformer(nn.Module):
    """What the tasks share. Each adds a `forward` that makes tokens and calls `logits`."""

    mean_glyph: Tensor
    causal = False

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__()
        self.register_buffer("mean_glyph", mean_glyph.clone())
        self.blocks = nn.ModuleList(Block(config, length, self.causal) for _ in range(config.depth))
        self.norm = nn.RMSNorm(config.width, 1e-6)
        self.gain = Scalar(4.0)
        self.to_pixels = nn.Linear(config.width, mean_glyph.numel())
        with torch.no_grad():
            self.to_pixels.bias.copy_(mean_glyph.flatten().logit(eps=0.01))

    def logits(self, x: Tokens, answers: int, memories: int | None = None) -> Glyphs:
        """The log-odds of ink in each pixel, for the last `answers` tokens."""
        x = x.to(self.mean_glyph.dtype)  # in mixed precision, the residual stream stays in full
        for block in self.blocks:
            x = block(x, memories, x.shape[1] - answers if block is self.blocks[-1] else 0)
        logits: Tensor = self.to_pixels(self.gain() * self.norm(x))
        return logits.view(*x.shape[:2], *self.mean_glyph.shape)

    def layers(self, kind: type[L]) -> list[L]:
        """The layers of one class, first block first."""
        return [module for module in self.modules() if isinstance(module, kind)]

    @contextlib.contextmanager
    def watching(self, kind: type[L]) -> Iterator[dict[L, Tokens]]:
        """Yields a dict that a forward pass fills with the input of each layer of this class."""
        seen: dict[L, Tokens] = {}
        with contextlib.ExitStack() as hooks:
            for layer in self.layers(kind):
                hook = layer.register_forward_pre_hook(lambda it, x: seen.__setitem__(it, x[0]))
                hooks.callback(hook.remove)
            yield seen
