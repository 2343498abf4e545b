"""Glyphs in the context: M tokens that each hold a key and a glyph, then queries.

    tokens:   (k₁, 記)  (k₂, 山)  (k₃, 川)    k₃   k₁
    to draw:                                  川   記

Keys are new in every sequence, so the weights cannot know an answer.
"""

import math
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.glyphs.characters import characters_in, describe
from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows
from toyformer.memories import grids
from toyformer.model import ContextMemory, Transformer
from toyformer.model.layers import Tokens
from toyformer.model.transformer import Glyphs
from toyformer.randomness import generator, growing_unit_vectors, noisy_queries, unit_vectors
from toyformer.settings import ModelConfig, Recipe
from toyformer.stores import Store
from toyformer.stores.shapes import batch_shape, one_batch
from toyformer.tasks.base import Exam, Inputs, Task

Vectors = Float[Tensor, "batch count key_dim"]

GLYPH_SCALE = 2.3
"""Brings centred pixels to a variance near 1, as the keys' coordinates have."""
FEWEST = 4
"""Memories in a sequence."""
FEW_GLYPHS = 64


class ContextModel(Transformer):
    """The memories' tokens write, and the queries' tokens only read."""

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


class ContextTask(Task):
    """Trained on the training glyphs, and examined on glyphs that it never saw."""

    model_class: ClassVar[type[Transformer]] = ContextModel
    slot = "context_store"
    stores = ("outer", "least-squares", "relu", "relu2", "softmax")
    settings: ClassVar[tuple[str, ...]] = ("similarity", "flip", "train_memories")

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        held_out = min(len(rows) for rows in glyphs.splits.values())
        if not held_out:
            raise InputError(
                f"training needs 3 glyphs, one for each split; there are {len(glyphs)}"
            )
        kind = f"{self.split} glyphs, a tenth of all {len(glyphs):,}"
        self.memories = grids.fitted(recipe.memories_among(held_out), FEWEST, 1024, held_out, kind)
        self.trained_on, self.longest_sequence = glyphs.splits["train"], recipe.train_memories

    def batch(self, random: torch.Generator) -> tuple[Inputs, Pictures]:
        most = self.recipe.train_memories
        fewest = min(FEWEST, most)
        count = round(fewest * (most / fewest) ** torch.rand((), generator=random).item())
        shape = (max(1, self.recipe.batch // count), count)
        rows = self.trained_on[torch.randint(len(self.trained_on), shape, generator=random)]
        pixels = self.glyphs.pixels[rows]
        # Flipped in input and target alike: the model must copy, not guess a likely glyph.
        chance = self.recipe.flip * torch.rand(*shape, 1, 1, generator=random) ** 3
        pixels = torch.where(
            torch.rand(pixels.shape, generator=random) < chance, 1 - pixels, pixels
        )
        inputs, asked = self._ask(random, pixels, count)
        return inputs, pixels[:, asked]

    def exam(self, split: str, memories: int, recalls: int, fewest_sequences: int = 1) -> Exam:
        random, pool = generator(f"{split} exam", memories), self.glyphs.splits[split]
        sequences = range(max(math.ceil(recalls / memories), fewest_sequences))
        rows = torch.stack(
            [pool[torch.randperm(len(pool), generator=random)[:memories]] for _ in sequences]
        )
        inputs, asked = self._ask(random, self.glyphs.pixels[rows], recalls)
        return Exam(inputs, rows[:, asked], asked)

    def _ask(self, random: torch.Generator, pixels: Pictures, most: int) -> tuple[Inputs, Rows]:
        keys = unit_vectors(random, *pixels.shape[:2], self.recipe.key_dim)
        asked = torch.randperm(pixels.shape[1], generator=random)[:most]
        return (noisy_queries(random, keys[:, asked], self.recipe.similarity), keys, pixels), asked

    def prompt(self, text: str, memories: int | None, seed: int) -> Inputs:
        """`text` is stored first, then held-out glyphs as long as they last."""
        if (whole := self.including(text)) is not self:
            return whole.prompt(text, memories, seed)
        shown, slots = self.glyphs.distinct_rows(text)
        count = min(max(16, len(shown)), len(self.glyphs)) if memories is None else memories
        grids.fitted([count], count, count, len(self.glyphs), "glyphs")
        grids.with_room_for(len(shown), [count], asked=True)
        splits = (
            ("validation", "train", "test")
            if self.recipe.tuning
            else ("test", "validation", "train")
        )
        order = self._shuffled(splits, generator("prompt", seed))
        rows = torch.cat([shown, order[~torch.isin(order, shown)]])[:count]
        keys = growing_unit_vectors("keys", seed, count, self.recipe.key_dim)
        queries = noisy_queries(
            generator("queries", seed), keys[: len(shown)], self.recipe.similarity
        )
        return queries[slots][None], keys[None], self.glyphs.pixels[rows][None]

    def inputs_from(self, queries: Tensor, keys: Tensor, pixels: Pictures) -> Inputs:
        size, dim = self.glyphs.size, self.recipe.key_dim
        if pixels.ndim < 3 or pixels.shape[-2:] != (size, size) or keys.shape[-1:] != (dim,):
            raise InputError(
                f"this model takes keys (..., M, {dim}) and pixels (..., M, {size}, {size})"
            )
        if pixels.numel() and not 0 <= pixels.min() <= pixels.max() <= 1:
            raise InputError("pixels must lie in 0..1: divide a glyph table's by 255")
        flat = pixels.flatten(-2).float()
        batch = batch_shape(queries, keys, flat, None, causal=False)
        queries, keys, flat = (one_batch(x, batch) for x in (queries, keys, flat))
        return queries, keys, flat.view(*flat.shape[:2], size, size)

    def answer(self, model: Transformer, exam: Exam) -> tuple[Pictures, Tensor | None]:
        """ISR² is the summed squared weights off the targets over those on them."""
        with model.watching(ContextMemory) as seen:
            logits = model(*exam.inputs)
        count, ratios = exam.inputs[1].shape[1], []
        for layer, x in seen.items():
            squares = layer.weights(x[:, count:], x[:, :count]).square()
            targets = exam.asked[:, None].to(x.device).expand(*squares.shape[:-1], 1)
            signal = squares.gather(-1, targets).sum((0, 2, 3))
            ratios.append((squares.scatter_(-1, targets, 0).sum((0, 2, 3)) / signal).sqrt())
        return logits, torch.cat(ratios) if ratios else None

    def predictor(self, model: Transformer) -> Store:
        """The first layer's store with the options that it learned, if those have a formula."""
        for layer in model.layers(ContextMemory):
            learned = layer.store.base.with_options(**layer.store.values())
            return layer.store.base if math.isnan(learned.predicted_isr(2, 2)) else learned
        return Store()

    def notes(self, text: str) -> list[str]:
        notes, held_out, unseen = [], len(self.glyphs.splits[self.split]), self.unseen(text)
        if not self.recipe.memories and held_out < FEW_GLYPHS:
            notes.append(
                f"The {self.split} glyphs number only {held_out}, and so do the memories: "
                "a larger set tells stores apart better."
            )
        if seen := [char for char in dict.fromkeys(characters_in(text)) if char not in unseen]:
            notes.append(f"Pictured, but among the training glyphs: {describe(seen)}.")
        return notes
