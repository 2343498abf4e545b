"""The interface that every task implements, and the batches that it produces."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from toyformer.config import Recipe
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures
from toyformer.data.glyphs.loading import with_extra_glyphs
from toyformer.errors import InputError
from toyformer.model import Transformer
from toyformer.support.containers import deduplicate
from toyformer.support.limits import require_memory
from toyformer.support.randomness import generator, seed_for
from toyformer.tasks.footprint import PassSize, peak_floats

ModelInputs = tuple[Tensor, ...]
"""A model's positional inputs. Each task decides what they are."""


class TrainingBatch(NamedTuple):
    """A model's inputs, and the pictures that it should draw from them."""

    inputs: ModelInputs
    targets: Pictures


class EvalBatch(NamedTuple):
    """A model's inputs, with each query's glyph (a row of the set) and its memory's position."""

    inputs: ModelInputs
    target_rows: Indices
    target_positions: Indices


def load_recipe_glyphs(recipe: Recipe) -> GlyphSet:
    """Load the glyphs that a recipe trains on."""
    glyphs = load_glyph_set(recipe)
    return (
        glyphs.with_random_bitmaps(generator("random bitmaps")) if recipe.random_bitmaps else glyphs
    )


class Task(ABC):
    """A recipe and its glyphs, from which batches and models are made.

    If configs/ has a recipe with the task's name, that recipe is the task's default.
    """

    model_class: ClassVar[type[Transformer]]
    slot: ClassVar[str]
    """This field of the model's configuration names the store under study."""
    stores: ClassVar[tuple[str, ...]]
    """`compare` puts these stores in that slot by default."""
    settings: ClassVar[tuple[str, ...]] = ()
    """These settings apply to this task but not to all. The other tasks reject them."""
    fixed_memories: ClassVar[bool] = False
    """If true, training fixes the memories, so each number of memories needs its own model."""

    memories: list[int]
    """A model is evaluated at each of these numbers of memories."""
    train_rows: Indices
    """Training batches are drawn from these rows of the glyph set."""
    longest_sequence = 1
    """At most this many tokens write to the store in a training sequence."""

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        self.recipe, self.glyphs = recipe, glyphs
        self.split = "validation" if recipe.tuning else "test"
        self.store: str = getattr(recipe.model, self.slot)

    @abstractmethod
    def batch(self, rng: torch.Generator, progress: float = 1.0) -> TrainingBatch:
        """Draw a training batch, where `progress` is the share of the training that is done."""

    @abstractmethod
    def eval_batch(
        self, split: str, memories: int, recalls: int, fewest_sequences: int = 1
    ) -> EvalBatch:
        """Return a batch of about `recalls` queries, the same for every model and seed."""

    @abstractmethod
    def prompt(self, text: str, memories: int | None, seed: int) -> ModelInputs:
        """Return the inputs that make a model recall `text`."""

    def oldest_batch(
        self, model: Transformer, split: str, memories: int, recalls: int
    ) -> EvalBatch | None:
        """Return a batch that asks for the oldest memories, or None if `eval_batch` will do."""
        return None

    def logits(self, model: Transformer, inputs: ModelInputs) -> Pictures:
        """Return the model's logits for the inputs of an evaluation batch or a prompt."""
        logits: Pictures = model(*model.to_model_device(*inputs))
        return logits

    def layer_key_dim(self) -> float:
        """Return the key dimension of the layer under study, or NaN if it has no single one."""
        return self.recipe.key_dim

    def bare_capacity(self, model: Transformer) -> float:
        """Return the capacity that the law gives for the model's store by itself, or NaN."""
        return math.nan

    def extra_metrics(
        self, model: Transformer, drawn: Pictures, batch: EvalBatch
    ) -> dict[str, float]:
        """Return the metrics that only this task has."""
        return {}

    def notes(self, text: str) -> list[str]:
        """Return the caveats that a reader should see beside results that picture `text`."""
        return []

    def recall(
        self, model: Transformer, queries: Tensor, keys: Tensor, pixels: Pictures
    ) -> Pictures:
        """Return the logits for `queries`, with the caller's pictures stored under `keys`."""
        raise InputError(f"a model of the {self.recipe.task} task takes no keys: use draw")

    def tokens_for(self, memories: int) -> int:
        """Return the number of tokens that it takes to write this many memories."""
        return memories

    @classmethod
    def memory_counts(cls, recipe: Recipe, glyphs: GlyphSet) -> Sequence[int | None]:
        """Return the numbers of memories for which `compare` trains separate models.

        None stands for a single model that serves every number.
        """
        return [None]

    def with_settings(self, seen: Set[str] = frozenset(), **settings: Any) -> Self:
        """Return this task with other settings, to evaluate a trained model again.

        If the settings choose other glyphs, those with a fingerprint in `seen` count as trained on.
        """
        for name, new in settings.items():
            if name != "char" and new != getattr(self.recipe, name):
                raise InputError(
                    f"a model of the {self.recipe.task} task is tested as it was trained: "
                    f"drop --{name}"
                )
        return type(self)(self.recipe.model_copy(update=settings), self.glyphs)

    def with_extra_glyphs(self, text: str) -> Self:
        """Return a copy that can draw `text`, with any missing glyphs rendered from the font."""
        task = copy.copy(self)
        task.glyphs = with_extra_glyphs(self.glyphs, text, self.recipe)
        return task

    def new_model(self) -> Transformer:
        """Build an untrained model, whose initialisation depends only on the recipe's seed."""
        require_memory(self.estimate_peak_floats(), "this model", "use a smaller model or batch")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for("model", self.recipe.seed))
            mean = self.glyphs.pixels[self.train_rows].mean(0)
            model = self.model_class(self.recipe.model, mean, self.longest_sequence)
            if self.recipe.model.orthogonal:
                model.init_orthogonal()
            with torch.no_grad():  # A store that cannot run here fails now, not in training.
                self.logits(model.eval(), self.eval_batch("validation", self.memories[0], 1).inputs)
            return model.train()

    def estimate_peak_floats(self) -> float:
        """Estimate the most float32 numbers that training and evaluation hold at once."""
        return peak_floats(self.recipe, self.glyphs, *self.largest_passes())

    def largest_passes(self) -> tuple[PassSize, PassSize]:
        """Return the sizes of the largest training batch and the largest evaluation batch."""
        train_size, eval_size = min(self.recipe.batch, len(self.train_rows)), max(self.memories)
        return PassSize(train_size, train_size), PassSize(eval_size, eval_size)

    def showcase(self) -> str:
        """Return the text to picture. A tuning run avoids the test glyphs here too."""
        if self.recipe.char is not None:
            return self.recipe.char
        if not self.recipe.tuning:
            return self.glyphs.showcase()
        return self.glyphs.chars[self.validation_rows()[0]]

    def validation_rows(self) -> Tensor:
        """Return the rows of the glyph set that validation asks for."""
        return self.glyphs.splits["validation"]

    def unseen_chars(self, text: str) -> list[str]:
        """Return the characters of `text` that the model is not trained on."""
        seen, chars = set(self.train_rows.tolist()), deduplicate(characters_in(text))
        return [c for c in chars if c not in self.glyphs or int(self.glyphs.rows(c)) not in seen]
