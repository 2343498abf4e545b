"""The models of the context tasks, which turn keys and glyphs into tokens."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from toyformer.config import ModelConfig
from toyformer.model.arguments import Tokens
from toyformer.model.layers import ContextMemory
from toyformer.model.transformer import Glyphs, Transformer

Vectors = Float[Tensor, "batch count key_dim"]

GLYPH_SCALE = 2.3
"""This factor brings centred pixels to a variance near 1, like that of the keys' coordinates."""


class ContextModel(Transformer):
    """A transformer in which memory tokens write to the store and query tokens only read."""

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__(config, mean_glyph, length)
        self.key_dim, _ = config.head_sizes
        self.from_key = nn.Linear(self.key_dim, config.width, bias=False)
        self.from_pixels = nn.Linear(mean_glyph.numel(), config.width, bias=False)

    def forward(self, queries: Vectors, keys: Vectors, pixels: Glyphs) -> Glyphs:
        return self.logits(self.tokens(queries, keys, pixels), queries.shape[1], keys.shape[1])

    def tokens(self, queries: Vectors, keys: Vectors, pixels: Glyphs) -> Tokens:
        """Return the sequence that the blocks see: the memories, and then the queries."""
        return torch.cat([self.memory_tokens(keys, pixels), self.key_tokens(queries)], 1)

    def memory_tokens(self, keys: Vectors, pixels: Glyphs) -> Tokens:
        return self.key_tokens(keys) + self.glyph_tokens(pixels)

    def value_path_layers(self) -> list[nn.Linear]:
        return [self.from_pixels, *super().value_path_layers()]

    def key_tokens(self, keys: Vectors) -> Tokens:
        tokens: Tokens = self.from_key(keys * self.key_dim**0.5)
        return tokens

    def glyph_tokens(self, pixels: Glyphs) -> Tokens:
        tokens: Tokens = self.from_pixels((pixels - self.mean_glyph).flatten(-2) * GLYPH_SCALE)
        return tokens


class CausalModel(ContextModel):
    """A causal transformer in which a key and its glyph are separate tokens."""

    causal = True

    def memory_tokens(self, keys: Vectors, pixels: Glyphs) -> Tokens:
        return torch.stack([self.key_tokens(keys), self.glyph_tokens(pixels)], 2).flatten(1, 2)

    @torch.no_grad()
    def init_orthogonal(self) -> None:
        """Also initialise the query and key projections to read the key back out of a token.

        With random matrices, a token's key would be half glyph, and linear stores may never learn.
        """
        super().init_orthogonal()
        width, dim = self.from_key.weight.shape
        key_readout = self.from_key.weight.T * (dim / width) ** 0.5  # as large as random entries
        for layer in self.layers(ContextMemory):
            for projection in (layer.query, layer.key):
                projection.weight.copy_(key_readout.repeat(layer.heads, 1))
            layer.init_extra_projections()
