"""What a model is trained on and examined with, in each recipe."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.experiments import grids
from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows
from toyformer.glyphs.table import SHOWCASE
from toyformer.limits import require_memory
from toyformer.model import CausalModel, ContextModel, Transformer, WeightsModel
from toyformer.randomness import (
    generator,
    growing_unit_vectors,
    noisy_queries,
    seed_for,
    unit_vectors,
)
from toyformer.settings import Recipe

Inputs = tuple[Tensor, ...]


class Exam(NamedTuple):
    """Questions for a model, the glyph that answers each, and which memory each asks for."""

    inputs: Inputs
    answers: Rows
    asked: Rows


class Task(ABC):
    """A recipe joined to its glyphs."""

    memories: list[int]
    """The numbers of memories at which a model is examined."""
    model_class: type[Transformer]

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        self.recipe, self.glyphs = recipe, glyphs
        self.split = "validation" if recipe.tuning else "test"

    def new_model(self) -> Transformer:
        """An untrained model, the same one for the same seed."""
        self._require_room()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for("model", self.recipe.seed))
            mean = self.glyphs.pixels[self.trained_on].mean(0)
            model = self.model_class(self.recipe.model, mean, self.longest_sequence)
            with torch.no_grad():  # a store that cannot run here says so now, not in training
                model.eval()(*self.exam("validation", self.memories[0], 1).inputs)
            return model.train()

    def _require_room(self) -> None:
        model, pixels = self.recipe.model, self.glyphs.size**2
        inner = model.weight_memories * model.heads + model.heads * self.recipe.key_dim
        parameters = model.width * (2 * pixels + 3 * model.depth * (model.width + inner))
        tokens = max(3 * self.recipe.batch, self.longest_sequence, 6 * max(self.memories))
        activations = tokens * (20 * model.depth * model.width + 4 * pixels)
        require_memory(6 * parameters + activations, "this model", "make it or its batch smaller")

    def showcase(self) -> str:
        """What to picture. A tuning run keeps away from the test glyphs here too."""
        if self.recipe.char is not None:
            return self.recipe.char
        if not self.recipe.tuning:
            return self.glyphs.showcase()
        exam = self.exam("validation", self.memories[0], 1)
        return self.glyphs.chars[exam.answers[0, 0]]

    @property
    def longest_sequence(self) -> int:
        """The most tokens that write in a training sequence."""
        return 1

    @property
    @abstractmethod
    def trained_on(self) -> Rows:
        """The glyphs that training batches are made of."""

    @abstractmethod
    def batch(self, random: torch.Generator) -> tuple[Inputs, Pictures]:
        """A training batch: the model's inputs, and what it should draw."""

    @abstractmethod
    def exam(self, split: str, memories: int, recalls: int, fewest_sequences: int = 1) -> Exam:
        """About so many questions and their answers, the same for every model and seed."""

    @abstractmethod
    def prompt(self, text: str, memories: int | None, seed: int) -> Inputs:
        """The inputs that ask for `text`."""


class ContextTask(Task):
    """Keys are new in every sequence, so the weights cannot know an answer."""

    FEWEST: ClassVar[int] = 4

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        self.model_class = CausalModel if recipe.task == "causal" else ContextModel
        held_out = min(len(rows) for rows in glyphs.splits.values())
        if not held_out:
            raise InputError(
                f"training needs 3 glyphs, one for each split; there are {len(glyphs)}"
            )
        kind = f"{self.split} glyphs, a tenth of all {len(glyphs):,}"
        self.memories = grids.fitted(
            recipe.memories_among(held_out), self.FEWEST, 1024, held_out, kind
        )

    @property
    def trained_on(self) -> Rows:
        return self.glyphs.splits["train"]

    @property
    def longest_sequence(self) -> int:
        # Causally, each memory is a key, a glyph and a query, and all three write.
        return self.recipe.train_memories * (3 if self.model_class.causal else 1)

    def batch(self, random: torch.Generator) -> tuple[Inputs, Pictures]:
        most = self.recipe.train_memories
        fewest = min(self.FEWEST, most)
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
        shown, slots = self.glyphs.distinct_rows(text)
        count = min(max(16, len(shown)), len(self.glyphs)) if memories is None else memories
        grids.fitted([count], count, count, len(self.glyphs), "glyphs")
        grids.with_room_for(len(shown), [count], asked=True)
        splits = (
            ("validation", "train", "test")
            if self.recipe.tuning
            else ("test", "validation", "train")
        )
        order = _in_order(self.glyphs, splits, generator("prompt", seed))
        rows = torch.cat([shown, order[~torch.isin(order, shown)]])[:count]
        keys = growing_unit_vectors("keys", seed, count, self.recipe.key_dim)
        queries = noisy_queries(
            generator("queries", seed), keys[: len(shown)], self.recipe.similarity
        )
        return queries[slots][None], keys[None], self.glyphs.pixels[rows][None]


class WeightsTask(Task):
    """The model is examined on the glyphs that it stored, so tuning stores others than testing."""

    model_class = WeightsModel

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        asked = recipe.memories_among(len(glyphs)) or [min(1024, len(glyphs))]
        if len(asked) > 1:
            raise InputError("one model stores one number of glyphs: use compare for several")
        self.memories = grids.fitted(asked, 1, 1, len(glyphs), "glyphs")
        splits = (
            ("validation", "train", "test") if recipe.tuning else ("test", "train", "validation")
        )
        order = _in_order(glyphs, splits, generator("stored glyphs"))
        showcase = "".join(char for char in SHOWCASE if char in glyphs) or glyphs.showcase()
        if not recipe.tuning:
            first = glyphs.distinct_rows(showcase)[0]
            order = torch.cat([first, order[~torch.isin(order, first)]])
        self._stored = order[: self.memories[0]]
        self._codepoints = torch.tensor([ord(char) for char in glyphs.chars])

    @property
    def trained_on(self) -> Rows:
        return self._stored

    def batch(self, random: torch.Generator) -> tuple[Inputs, Pictures]:
        rows = self._stored[
            torch.randperm(len(self._stored), generator=random)[: self.recipe.batch]
        ]
        return (self._codepoints[rows][None],), self.glyphs.pixels[rows][None]

    def exam(self, split: str, memories: int, recalls: int, fewest_sequences: int = 1) -> Exam:
        inputs = (self._codepoints[self._stored][None],)
        return Exam(inputs, self._stored[None], torch.arange(memories))

    def prompt(self, text: str, memories: int | None, seed: int) -> Inputs:
        if memories not in (None, len(self._stored)):
            raise InputError(
                f"this model holds {len(self._stored):,} glyphs in its weights, always"
            )
        own = [self.glyphs.chars[self.glyphs.rows(c)] if c in self.glyphs else c for c in text]
        return (torch.tensor([[ord(char) for char in own]]),)


def make_task(recipe: Recipe, glyphs: GlyphSet) -> Task:
    """The task that the recipe names."""
    return (WeightsTask if recipe.task == "weights" else ContextTask)(recipe, glyphs)


def _in_order(glyphs: GlyphSet, splits: tuple[str, ...], random: torch.Generator) -> Rows:
    pools = [glyphs.splits[split] for split in splits]
    return torch.cat([pool[torch.randperm(len(pool), generator=random)] for pool in pools])
