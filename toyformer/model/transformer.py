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
from toyformer.model.norm import RMSNorm, rms_norm

Glyphs = Float[Tensor, "batch count height width"]
L = TypeVar("L", bound=nn.Module)

INITIAL_RESIDUAL_SCALE = 0.05
"""The initial factor on each block's output in a model of several blocks."""
ORTHOGONAL_GAIN = 0.58
"""This gain makes an orthogonal matrix's entries as large as `nn.Linear`'s initial ones."""


class Block(nn.Module):
    """x + ContextMemory(norm(x)), then x + WeightMemory(norm(x)). Either may be absent."""

    def __init__(
        self, config: ModelConfig, length: int, causal: bool, scale_residual: bool
    ) -> None:
        super().__init__()
        self.context = slots.make_context_layer(config, length, causal)
        self.weight = slots.make_weight_layer(config)
        self.context_norm = nn.Identity() if self.context is None else RMSNorm(config.width)
        self.weight_norm = nn.Identity() if self.weight is None else RMSNorm(config.width)
        self.causal = causal
        has_conv = causal and self.context is not None and config.convolution > 1
        self.mix = CausalConv(config.width, config.convolution) if has_conv else nn.Identity()
        # At full strength, an untrained block drowns what the other blocks need and add.
        self.residual_scale = Scalar(INITIAL_RESIDUAL_SCALE) if scale_residual else None

    def forward(self, x: Tokens, memories: int | None, first: int = 0) -> Tokens:
        """Return the tokens from `first` on, since the last block need only give the answers."""
        normed, x = self.context_norm(x), x[:, first:]
        if type(self.context) is ContextMemory and self.causal:
            x = self.add_residual(x, self.context(self.mix(normed), first=first))
        elif self.context is not None and self.causal:
            x = self.add_residual(x, self.context(self.mix(normed))[:, first:])
        elif self.context is not None:
            x = self.add_residual(x, self.context(normed, memories, first=first))
        return self.apply_weight_memory(x)

    def apply_weight_memory(self, x: Tokens) -> Tokens:
        return x if self.weight is None else self.add_residual(x, self.weight(self.weight_norm(x)))

    def add_residual(self, x: Tokens, recalled: Tokens) -> Tokens:
        return x + (recalled if self.residual_scale is None else self.residual_scale() * recalled)


class CausalConv(nn.Module):
    """A causal convolution, by which a glyph's token learns the key before it."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        # A token and the one before it start with half each, and earlier ones with nothing.
        self.shares = nn.Parameter(pad(torch.full((2, width), 0.5), (0, 0, tokens - 2, 0)))

    def forward(self, x: Tokens) -> Tokens:
        padded, count = pad(x, (0, 0, len(self.shares) - 1, 0)), x.shape[1]
        terms = (
            share * padded[:, offset : offset + count] for offset, share in enumerate(self.shares)
        )
        mixed: Tokens = sum(terms, start=next(terms))
        return mixed


class Transformer(nn.Module):
    """The backbone that all tasks share. Each adds a `forward` that embeds and calls `logits`."""

    mean_glyph: Tensor
    causal = False

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__()
        self.register_buffer("mean_glyph", mean_glyph.clone())
        blocks = config.blocks()
        scale_residual = config.scales_blocks
        self.blocks = nn.ModuleList(
            Block(block, length, self.causal, scale_residual) for block in blocks
        )
        self.norm = RMSNorm(config.width)
        self.gain = Scalar(4.0)
        self.to_pixels = nn.Linear(config.width, mean_glyph.numel())
        with torch.no_grad():
            self.to_pixels.bias.copy_(mean_glyph.flatten().logit(eps=0.01))

    def logits(self, x: Tokens, answers: int, memories: int | None = None) -> Glyphs:
        """Return the log-odds of ink in each pixel, for the last `answers` tokens."""
        x = x.to(self.mean_glyph.dtype)  # The residual stream stays in full precision.
        for block in self.blocks:
            x = block(x, memories, x.shape[1] - answers if block is self.blocks[-1] else 0)
        return self.pixel_logits(x)

    def to_model_device(self, *inputs: Tensor) -> list[Tensor]:
        """Move the inputs to the model's device, and floating-point ones to its dtype too."""
        like = self.mean_glyph
        return [x.to(like) if x.is_floating_point() else x.to(like.device) for x in inputs]

    def pixel_logits(self, x: Tokens) -> Glyphs:
        """Return the log-odds of ink in each pixel, from the last block's output."""
        logits: Tensor = self.to_pixels(rms_norm(x, self.gain() * self.norm.weight))
        return logits.view(*x.shape[:2], *self.mean_glyph.shape)

    def value_path_layers(self) -> list[nn.Linear]:
        """Return the linear layers that a glyph passes through."""
        layers = self.layers(ContextMemory)
        return [*(m for layer in layers for m in (layer.value, layer.output)), self.to_pixels]

    def init_orthogonal(self) -> None:
        """Make the value path orthogonal, since a product of random matrices loses directions."""
        for layer in self.value_path_layers():
            nn.init.orthogonal_(layer.weight, ORTHOGONAL_GAIN)
        for memory in self.layers(ContextMemory):
            memory.init_extra_projections()

    def layers(self, kind: type[L]) -> list[L]:
        """Return the layers of one class, starting from the first block."""
        return [module for module in self.modules() if isinstance(module, kind)]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    @contextlib.contextmanager
    def capture_inputs(self, kind: type[L]) -> Iterator[dict[L, Tokens]]:
        """Yield a dict that a forward pass fills with the input of each layer of this class."""
        inputs: dict[L, Tokens] = {}
        with contextlib.ExitStack() as hooks:
            for layer in self.layers(kind):
                hook = layer.register_forward_pre_hook(
                    lambda module, x: inputs.__setitem__(module, x[0])
                )
                hooks.enter_context(hook)
            yield inputs
