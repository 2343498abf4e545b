"""What every task provides."""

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
from toyformer.data.glyphs.loading import including
from toyformer.errors import InputError
from toyformer.model import Transformer
from toyformer.support.containers import distinct
from toyformer.support.limits import require_memory
from toyformer.support.randomness import generator, seed_for
from toyformer.tasks.footprint import Work, peak_numbers

ModelInputs = tuple[Tensor, ...]


Answer = tuple[Pictures, Tensor | None]
"""A model's logits, and the ISR of each of its heads if it has one."""


class EvalBatch(NamedTuple):
    """Questions for a model, the glyph that answers each, and which memory each asks for."""

    inputs: ModelInputs
    answers: Indices
    asked: Indices


def glyphs_for(recipe: Recipe) -> GlyphSet:
    """The glyphs that a recipe trains on."""
    glyphs = load_glyph_set(recipe)
    return glyphs.randomised(generator("random bitmaps")) if recipe.random_bitmaps else glyphs


class Task(ABC):
    """A recipe joined to its glyphs. If configs/ has a recipe of its name, that is its default."""

    model_class: ClassVar[type[Transformer]]
    slot: ClassVar[str]
    """The setting of the model that names the store under study."""
    stores: ClassVar[tuple[str, ...]]
    """What `compare` puts in that slot unless it is told otherwise."""
    settings: ClassVar[tuple[str, ...]] = ()
    """The settings that apply to this task and not to all. The other tasks refuse them."""
    fixed_memories: ClassVar[bool] = False
    """Whether training fixes what a model holds, so that each number of memories takes a model."""

    memories: list[int]
    """The numbers of memories at which a model is examined."""
    trained_on: Indices
    """The glyphs that training batches are made of."""
    longest_sequence = 1
    """The most tokens that write in a training sequence."""

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        self.recipe, self.glyphs = recipe, glyphs
        self.split = "validation" if recipe.tuning else "test"
        self.store: str = getattr(recipe.model, self.slot)

    @abstractmethod
    def batch(self, random: torch.Generator) -> tuple[ModelInputs, Pictures]:
        """A training batch: the model's inputs, and what it should draw."""

    @abstractmethod
    def eval_batch(
        self, split: str, memories: int, recalls: int, fewest_sequences: int = 1
    ) -> EvalBatch:
        """About so many questions and their answers, the same for every model and seed."""

    @abstractmethod
    def prompt(self, text: str, memories: int | None, seed: int) -> ModelInputs:
        """The inputs that ask for `text`."""

    @abstractmethod
    def answer(self, model: Transformer, exam: EvalBatch) -> Answer:
        """What the model makes of an exam. A task that has no ISR says so, with None."""

    def logits(self, model: Transformer, inputs: ModelInputs) -> Pictures:
        """What the model makes of the inputs of an exam or a prompt."""
        logits: Pictures = model(*model.to_model_device(*inputs))
        return logits

    def predictions(self, model: Transformer) -> tuple[list[float], float]:
        """The predicted ISR at each number of memories, and the predicted capacity, or NaN."""
        return [math.nan] * len(self.memories), math.nan

    def own_scores(self, model: Transformer, drawn: Pictures, exam: EvalBatch) -> dict[str, float]:
        """Scores that only this task has."""
        return {}

    def notes(self, text: str) -> list[str]:
        """What a reader of the results, which picture `text`, should know."""
        return []

    def recall(
        self, model: Transformer, queries: Tensor, keys: Tensor, pixels: Pictures
    ) -> Pictures:
        """The logits, where a user's own pictures are stored under their own keys."""
        raise InputError(f"a model of the {self.recipe.task} task takes no keys: use draw")

    def tokens_for(self, memories: int) -> int:
        """The tokens that it takes to write so many memories."""
        return memories

    @classmethod
    def memory_counts(cls, recipe: Recipe, glyphs: GlyphSet) -> Sequence[int | None]:
        """The numbers of memories for which `compare` trains a model each; None is one for all."""
        return [None]

    def changed(self, seen: Set[str] = frozenset(), **settings: Any) -> Self:
        """The same task with other settings, for testing a trained model again.

        Among other glyphs, those whose fingerprints are in `seen` count as trained on.
        """
        for name, new in settings.items():
            if name != "char" and new != getattr(self.recipe, name):
                raise InputError(
                    f"a model of the {self.recipe.task} task is tested as it was trained: "
                    f"drop --{name}"
                )
        return type(self)(self.recipe.model_copy(update=settings), self.glyphs)

    def including(self, text: str) -> Self:
        """A copy to draw `text` with. It has glyphs from its font for any that its set lacks."""
        task = copy.copy(self)
        task.glyphs = including(self.glyphs, text, self.recipe)
        return task

    def new_model(self) -> Transformer:
        """An untrained model, the same one for the same seed."""
        require_memory(self.numbers_needed(), "this model", "make it or its batch smaller")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for("model", self.recipe.seed))
            mean = self.glyphs.pixels[self.trained_on].mean(0)
            model = self.model_class(self.recipe.model, mean, self.longest_sequence)
            if self.recipe.model.orthogonal:
                model.init_orthogonal()
            with torch.no_grad():  # a store that cannot run here says so now, not in training
                self.logits(model.eval(), self.eval_batch("validation", self.memories[0], 1).inputs)
            return model.train()

    def numbers_needed(self) -> float:
        """About how many numbers training and examining hold at once."""
        return peak_numbers(self.recipe, self.glyphs, *self.largest_steps())

    def largest_steps(self) -> tuple[Work, Work]:
        """The largest batch, and the largest exam."""
        batch, exam = min(self.recipe.batch, len(self.trained_on)), max(self.memories)
        return Work(batch, batch), Work(exam, exam)

    def showcase(self) -> str:
        """What to picture. A tuning run keeps away from the test glyphs here too."""
        if self.recipe.char is not None:
            return self.recipe.char
        if not self.recipe.tuning:
            return self.glyphs.showcase()
        return self.glyphs.chars[self.eval_batch("validation", self.memories[0], 1).answers[0, 0]]

    def unseen(self, text: str) -> list[str]:
        """The characters of `text` that are not among those trained on."""
        seen, chars = set(self.trained_on.tolist()), distinct(characters_in(text))
        return [c for c in chars if c not in self.glyphs or int(self.glyphs.rows(c)) not in seen]
