"""The whole model: tokens in, blocks of two memories each, and a glyph's pixels out."""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from toyformer.config import ModelConfig
from toyformer.model import slots
from toyformer.model.arguments import Tokens
from toyformer.model.layers import ContextMemory
from toyformer.model.learned import Scalar

Glyphs = Float[Tensor, "batch count height width"]
L = TypeVar("L", bound=nn.Module)

INITIAL_RESIDUAL_SCALE = 0.05
"""What each of several blocks' outputs is multiplied by when training begins."""
ORTHOGONAL_GAIN = 0.58
"""It gives an orthogonal matrix entries as large as those that `nn.Linear` starts with."""


class Block(nn.Module):
    """x + ContextMemory(norm(x)), then x + WeightMemory(norm(x)). Either may be absent."""

    def __init__(self, config: ModelConfig, length: int, causal: bool, scaled: bool) -> None:
        super().__init__()
        self.context = slots.context_layer(config, length, causal)
        self.weight = slots.weight_layer(config)
        self.context_norm = (
            nn.Identity() if self.context is None else nn.RMSNorm(config.width, 1e-6)
        )
        self.weight_norm = nn.Identity() if self.weight is None else nn.RMSNorm(config.width, 1e-6)
        self.causal, mixing = causal, causal and self.context is not None and config.convolution > 1
        self.mix = CausalConv(config.width, config.convolution) if mixing else nn.Identity()
        # At full strength, an untrained block drowns what the other blocks need and add.
        self.residual_scale = Scalar(INITIAL_RESIDUAL_SCALE) if scaled else None

    def forward(self, x: Tokens, memories: int | None, first: int = 0) -> Tokens:
        """The tokens from `first` on: of the last block's outputs, only the answers are needed."""
        normed, x = self.context_norm(x), x[:, first:]
        if self.context is not None and self.causal:
            x = self.add(x, self.context(self.mix(normed))[:, first:])
        elif self.context is not None:
            x = self.add(x, self.context(normed, memories, first=first))
        return self.through_weights(x)

    def through_weights(self, x: Tokens) -> Tokens:
        return x if self.weight is None else self.add(x, self.weight(self.weight_norm(x)))

    def add(self, x: Tokens, recalled: Tokens) -> Tokens:
        return x + (recalled if self.residual_scale is None else self.residual_scale() * recalled)


class CausalConv(nn.Module):
    """A causal convolution, by which a glyph's token learns the key before it."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        # A token and the one before it start with half each, and earlier ones with nothing.
        self.shares = nn.Parameter(pad(torch.full((2, width), 0.5), (0, 0, tokens - 2, 0)))

    def forward(self, x: Tokens) -> Tokens:
        padded, count = pad(x, (0, 0, len(self.shares) - 1, 0)), x.shape[1]
        terms = (share * padded[:, at : at + count] for at, share in enumerate(self.shares))
        mixed: Tokens = sum(terms, start=next(terms))
        return mixed


class Transformer(nn.Module):
    """What the tasks share. Each adds a `forward` that makes tokens and calls `logits`."""

    mean_glyph: Tensor
    causal = False

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__()
        self.register_buffer("mean_glyph", mean_glyph.clone())
        blocks = config.blocks()
        scaled = config.scales_blocks
        self.blocks = nn.ModuleList(Block(block, length, self.causal, scaled) for block in blocks)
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
        return self.draw(x)

    def on_own_device(self, *inputs: Tensor) -> list[Tensor]:
        """Inputs on the model's device and, if they are not whole numbers, in its precision."""
        like = self.mean_glyph
        return [x.to(like) if x.is_floating_point() else x.to(like.device) for x in inputs]

    def draw(self, x: Tokens) -> Glyphs:
        """The same, from the last block's output."""
        logits: Tensor = self.to_pixels(self.gain() * self.norm(x))
        return logits.view(*x.shape[:2], *self.mean_glyph.shape)

    def value_path_layers(self) -> list[nn.Linear]:
        """The matrices that a glyph passes through."""
        layers = self.layers(ContextMemory)
        return [*(m for layer in layers for m in (layer.value, layer.output)), self.to_pixels]

    def start_orthogonal(self) -> None:
        """A product of random matrices loses some directions, and orthogonal ones lose none."""
        for layer in self.value_path_layers():
            nn.init.orthogonal_(layer.weight, ORTHOGONAL_GAIN)

    def layers(self, kind: type[L]) -> list[L]:
        """The layers of one class, first block first."""
        return [module for module in self.modules() if isinstance(module, kind)]

    @property
    def size(self) -> int:
        """How many numbers it learns."""
        return sum(parameter.numel() for parameter in self.parameters())

    @contextlib.contextmanager
    def watching(self, kind: type[L]) -> Iterator[dict[L, Tokens]]:
        """Yields a dict that a forward pass fills with the input of each layer of this class."""
        seen: dict[L, Tokens] = {}
        with contextlib.ExitStack() as hooks:
            for layer in self.layers(kind):
                hook = layer.register_forward_pre_hook(lambda it, x: seen.__setitem__(it, x[0]))
                hooks.enter_context(hook)
            yield seen
