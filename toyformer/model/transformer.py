"""The whole model: tokens in, blocks of two memories each, and a glyph's pixels out."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad

from toyformer.model import slots
from toyformer.model.layers import ContextMemory, Tokens
from toyformer.model.learned import Scalar
from toyformer.settings import ModelConfig

Vectors = Float[Tensor, "batch count key_dim"]
Glyphs = Float[Tensor, "batch count height width"]

GLYPH_SCALE = 2.3
"""Brings centred pixels to a variance near 1, as the keys' coordinates have."""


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
        """The tokens from `first` on. A last block need not work out what nothing will read."""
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
    """What the three tasks share. They differ only in how they make tokens."""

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


class ContextModel(Transformer):
    """M tokens that each hold a key and a glyph, then queries that read and do not write."""

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__(config, mean_glyph, length)
        self.key_dim = config.key_dim or config.width // config.heads
        self.from_key = nn.Linear(self.key_dim, config.width, bias=False)
        self.from_pixels = nn.Linear(mean_glyph.numel(), config.width, bias=False)

    def forward(self, queries: Vectors, keys: Vectors, pixels: Glyphs) -> Glyphs:
        return self.logits(self.tokens(queries, keys, pixels), queries.shape[1], keys.shape[1])

    def tokens(self, queries: Vectors, keys: Vectors, pixels: Glyphs) -> Tokens:
        """The sequence that the blocks see."""
        stored = self.key_tokens(keys) + self.glyph_tokens(pixels)
        return torch.cat([stored, self.key_tokens(queries)], 1)

    def key_tokens(self, keys: Vectors) -> Tokens:
        tokens: Tokens = self.from_key(keys * self.key_dim**0.5)
        return tokens

    def glyph_tokens(self, pixels: Glyphs) -> Tokens:
        tokens: Tokens = self.from_pixels((pixels - self.mean_glyph).flatten(-2) * GLYPH_SCALE)
        return tokens


class CausalModel(ContextModel):
    """key, glyph, key, glyph, ..., query, query, ...: as in a language model, all tokens write."""

    causal = True

    def tokens(self, queries: Vectors, keys: Vectors, pixels: Glyphs) -> Tokens:
        pairs = torch.stack([self.key_tokens(keys), self.glyph_tokens(pixels)], 2).flatten(1, 2)
        return torch.cat([pairs, self.key_tokens(queries)], 1)


class WeightsModel(Transformer):
    """One token, a character's code point. The glyph has to come out of the weights."""

    PLACES = 6

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__(config, mean_glyph, length)
        # A row for each hex digit in each place, so that no row belongs to one character.
        self.from_digit = nn.Embedding(16 * self.PLACES, config.width)

    def forward(self, codepoints: Int[Tensor, "batch count"]) -> Glyphs:
        places = torch.arange(self.PLACES, device=codepoints.device)
        digits = codepoints.reshape(-1, 1) // 16**places % 16
        token = self.from_digit(16 * places + digits).sum(-2, keepdim=True) / self.PLACES**0.5
        return self.logits(token, 1).view(*codepoints.shape, *self.mean_glyph.shape)
