"""Glyphs in the weights: the only input is a character's code point.

token:    U+8A18
to draw:  記
"""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from toyformer.config import ModelConfig, Recipe
from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import describe_characters
from toyformer.data.glyphs.glyph_set import GlyphSet, Pictures, move_to_front
from toyformer.data.glyphs.table import SHOWCASE
from toyformer.errors import InputError
from toyformer.model.slots import modules_in
from toyformer.model.transformer import Glyphs, Transformer
from toyformer.support.randomness import generator
from toyformer.tasks.base import EvalBatch, ModelInputs, Task, TrainingBatch


class WeightsModel(Transformer):
    """A transformer whose one token is a code point, so the glyph must come from its weights."""

    HEX_DIGITS = 6

    def __init__(self, config: ModelConfig, mean_glyph: Tensor, length: int) -> None:
        super().__init__(config, mean_glyph, length)
        # Each hex digit in each place has an embedding, so that none belongs to one character.
        self.from_digit = nn.Embedding(16 * self.HEX_DIGITS, config.width)

    def forward(self, codepoints: Int[Tensor, "batch count"]) -> Glyphs:
        places = torch.arange(self.HEX_DIGITS, device=codepoints.device)
        digits = codepoints.reshape(-1, 1) // 16**places % 16
        token = self.from_digit(16 * places + digits).sum(-2, keepdim=True) / self.HEX_DIGITS**0.5
        return self.logits(token, 1).view(*codepoints.shape, *self.mean_glyph.shape)


class WeightsTask(Task):
    """A task that evaluates a model on the glyphs that it was trained to store.

    The test glyphs are stored first or, in a tuning run, the validation glyphs.
    """

    model_class = WeightsModel
    slot = "weight_store"
    stores = ("outer", "relu", "relu2", "swiglu", "softmax")
    fixed_memories = True

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        if modules := modules_in(recipe.model):
            raise InputError(f"{modules[0]} is an nn.Module, which needs --config causal")
        counts = recipe.memory_counts_for(len(glyphs)) or [min(1024, len(glyphs))]
        if len(counts) > 1:
            raise InputError(
                "in the weights task, one model stores one number of glyphs: "
                "give --memories one number, or use compare for several"
            )
        self.memories = list(counts)
        memory_counts.require_enough_items(counts[0], len(glyphs), "glyphs")
        splits = (
            ("validation", "train", "test") if recipe.tuning else ("test", "train", "validation")
        )
        order = glyphs.shuffled_rows(splits, generator("stored glyphs"))
        showcase = "".join(char for char in SHOWCASE if char in glyphs) or glyphs.showcase()
        if not recipe.tuning:
            order = move_to_front(glyphs.unique_rows(showcase)[0], order)
        self.train_rows = order[: self.memories[0]]
        self._codepoints = torch.tensor([ord(char) for char in glyphs.chars])

    def batch(self, rng: torch.Generator, progress: float = 1.0) -> TrainingBatch:
        order = torch.randperm(len(self.train_rows), generator=rng)
        rows = self.train_rows[None, order[: self.recipe.batch]]
        return TrainingBatch((self._codepoints[rows],), self.glyphs.pixels[rows])

    def eval_batch(
        self, split: str, memories: int, recalls: int, fewest_sequences: int = 1
    ) -> EvalBatch:
        rows = self.train_rows[None]
        return EvalBatch((self._codepoints[rows],), rows, torch.arange(memories)[None])

    def validation_rows(self) -> Tensor:
        return self.train_rows

    def prompt(self, text: str, memories: int | None, seed: int) -> ModelInputs:
        if memories not in (None, len(self.train_rows)):
            raise InputError(
                f"this model holds {len(self.train_rows):,} glyphs in its weights, and only "
                "training can change that: give no number of memories"
            )
        canonical = [
            self.glyphs.chars[self.glyphs.rows(c)] if c in self.glyphs else c for c in text
        ]
        return (torch.tensor([[ord(char) for char in canonical]]),)

    def extra_metrics(
        self, model: Transformer, drawn: Pictures, batch: EvalBatch
    ) -> dict[str, float]:
        """Count the bits stored of random bitmaps: one a pixel, less those needed to fix errors."""
        if not self.recipe.random_bitmaps:
            return {}
        missing_bits = float(
            binary_cross_entropy(drawn, self.glyphs.pixels[batch.target_rows])
        ) / math.log(2)
        return {"bits_per_parameter": drawn.numel() * (1 - missing_bits) / model.size}

    def notes(self, text: str) -> list[str]:
        unseen, count = describe_characters(self.unseen_chars(text)), self.memories[0]
        return [f"Never stored in the model of {count:,} glyphs: {unseen}."] if unseen else []

    @classmethod
    def memory_counts(cls, recipe: Recipe, glyphs: GlyphSet) -> Sequence[int | None]:
        return memory_counts.choose_memory_counts(
            recipe.memory_counts_for(len(glyphs)), 256, 2048, len(glyphs), "glyphs"
        )
