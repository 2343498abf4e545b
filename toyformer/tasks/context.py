"""Glyphs in the context: M tokens that each hold a key and a glyph, then queries.

    tokens:   (k₁, 記)  (k₂, 山)  (k₃, 川)    k₃   k₁
    to draw:                                  川   記

Keys are new in every sequence, so the weights cannot know an answer.
"""

import math
from collections.abc import Set
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.config import GlyphSource, Recipe
from toyformer.config.recipe import parts_of
from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import characters_in, describe
from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures, placed
from toyformer.data.scenarios import make_scenario, require_questions
from toyformer.errors import InputError
from toyformer.model import ContextMemory, Transformer
from toyformer.model.slots import is_a_store
from toyformer.stores.runtime.checks import batch_shape
from toyformer.support.containers import distinct
from toyformer.support.limits import require_memory
from toyformer.support.randomness import (
    generator,
    growing_unit_vectors,
    noisy_queries,
    unit_vectors,
)
from toyformer.tasks.base import Answer, EvalBatch, ModelInputs, Task, glyphs_for
from toyformer.tasks.context_models import ContextModel
from toyformer.tasks.footprint import Work
from toyformer.tasks.streaming import PIECE, answer_in_pieces

FEWEST = 4
"""Memories in a sequence."""
FEW_GLYPHS = 64
MOST_MEMORIES = 2**22
"""In all the sequences of an exam, unless that would leave too few sequences."""
FEWEST_RECALLS = 256
"""In an exam, under a scenario that asks for little of what it writes."""


class ContextTask(Task):
    """Trained on the training glyphs, and examined on glyphs that it never saw."""

    model_class: ClassVar[type[Transformer]] = ContextModel
    slot = "context_store"
    stores = ("outer", "least-squares", "relu", "relu2", "softmax")
    settings: ClassVar[tuple[str, ...]] = (
        "similarity",
        "scenario",
        "flip",
        "crowding",
        "train_memories",
        "model.write_gate",
    )

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        held_out = min(len(rows) for rows in glyphs.splits.values())
        if not held_out:
            raise InputError(
                "training needs 3 glyphs, one each for training, validation and test; "
                f"there are {len(glyphs)}"
            )
        kind = f"{self.split} glyphs, a tenth of all {len(glyphs):,}"
        self.memories = memory_counts.fitted(
            recipe.memories_among(held_out), FEWEST, 1024, held_out, kind
        )
        self.trained_on, self.longest_sequence = glyphs.splits["train"], recipe.train_memories
        self.scenario = make_scenario(recipe.scenario)
        self.pools = glyphs.splits
        """The glyphs that each split's exams are made of."""
        for count in {min(FEWEST, recipe.train_memories), recipe.train_memories, *self.memories}:
            self._questions(count)  # a scenario that fails says so before any training

    def batch(self, random: torch.Generator) -> tuple[ModelInputs, Pictures]:
        recipe = self.recipe
        most = recipe.train_memories
        fewest = min(FEWEST, most)
        count = round(fewest * (most / fewest) ** torch.rand((), generator=random).item())
        shape = (max(1, recipe.batch // count), count)
        rows = self.trained_on[torch.randint(len(self.trained_on), shape, generator=random)]
        pixels = self.glyphs.pixels[rows]
        # Flipped in input and target alike: the model must copy, not guess a likely glyph.
        chance = recipe.flip * torch.rand(*shape, 1, 1, generator=random) ** 3
        pixels = torch.where(
            torch.rand(pixels.shape, generator=random) < chance, 1 - pixels, pixels
        )
        keys = unit_vectors(random, *shape, recipe.key_dim)
        if recipe.crowding and torch.rand((), generator=random) < recipe.crowding:
            spread = 0.2 ** torch.rand(len(keys), 1, 1, generator=random)
            centre = unit_vectors(random, len(keys), 1, recipe.key_dim)
            keys = normalize(centre + spread * keys, dim=-1)
        queries, keys, asked = self._ask(random, keys, count)
        return (queries, keys, pixels), _at(pixels, asked)

    def eval_batch(
        self, split: str, memories: int, recalls: int, fewest_sequences: int = 1
    ) -> EvalBatch:
        random, pool = generator(f"{split} exam", memories), self.pools[split]
        enough = max(recalls / memories, min(recalls, FEWEST_RECALLS) / self._questions(memories))
        enough = min(enough, MOST_MEMORIES / memories)
        # Where there are more memories than glyphs, each glyph is stored under several keys.
        orders = [
            torch.randperm(max(len(pool), memories), generator=random)[:memories] % len(pool)
            for _ in range(max(math.ceil(enough), fewest_sequences))
        ]
        rows = pool[torch.stack(orders)]
        keys = unit_vectors(random, *rows.shape, self.recipe.key_dim)
        queries, keys, asked = self._ask(random, keys, recalls)
        return EvalBatch((queries, keys, rows), _at(rows, asked), asked)

    def largest_steps(self) -> tuple[Work, Work]:
        recipe, held = self.recipe, min(max(self.memories), PIECE)
        glyphs = max(recipe.batch, recipe.train_memories)
        batch = Work(self.tokens_for(glyphs), glyphs, glyphs // min(FEWEST, recipe.train_memories))
        # The final exam has four sequences at least, and 1,024 memories at least.
        asked = min(self._questions(held), 1024)
        sequences = max(4, 1024 // held, FEWEST_RECALLS // asked)
        weights = 0 if self.model_class.causal else sequences * asked * held
        return batch, Work(
            self.tokens_for(sequences * held), sequences * asked, 1024 // self.memories[0], weights
        )

    def _ask(
        self, random: torch.Generator, keys: Tensor, most: int
    ) -> tuple[Tensor, Tensor, Indices]:
        """Queries, the keys as the scenario writes them, and the memory that each query is for."""
        keys, asked = self.scenario.arranged(keys, random)
        asked = asked[:, torch.randperm(asked.shape[1], generator=random)[:most]]
        return noisy_queries(random, _at(keys, asked), self.recipe.similarity), keys, asked

    def _questions(self, memories: int) -> int:
        """How many of so many memories the scenario asks for."""
        random = generator("questions")
        keys = unit_vectors(random, memories, self.recipe.key_dim)
        return len(self.scenario.arranged(keys, random)[1])

    def prompt(self, text: str, memories: int | None, seed: int) -> ModelInputs:
        """`text` goes where the scenario asks, and held-out glyphs elsewhere, while they last."""
        recipe, glyphs = self.recipe, self.including(text).glyphs
        shown, slots = glyphs.distinct_rows(text)
        pictured = len(shown)
        count = min(max(16, pictured), len(glyphs)) if memories is None else memories
        if count > max(self.memories):
            memory_counts.require_enough(count, len(glyphs), "glyphs")
        memory_counts.with_room_for(pictured, [count], asked=True)
        splits = (
            ("validation", "train", "test") if recipe.tuning else ("test", "validation", "train")
        )
        order = glyphs.shuffled(splits, generator("prompt", seed))
        others = order[~torch.isin(order, shown)] if len(order) > pictured else order
        keys = growing_unit_vectors("keys", seed, count, recipe.key_dim)
        keys, asked = self.scenario.arranged(keys, generator("scenario", seed))
        require_questions(pictured, asked, recipe.scenario)
        targets = asked[:pictured]
        rest = others[torch.arange(count - pictured) % len(others)]
        rows = placed(torch.cat([shown, rest]), targets)
        queries = noisy_queries(generator("queries", seed), keys[targets], recipe.similarity)
        return queries[None, slots], keys[None], rows[None]

    def changed(self, seen: Set[str] = frozenset(), **settings: Any) -> Self:
        """With any number of memories, and with all the other glyphs that were not trained on."""
        recipe, glyphs = self.recipe.model_copy(update=settings), self.glyphs
        if settings.keys() & GlyphSource.model_fields:
            glyphs = glyphs_for(recipe.model_copy(update={"size": recipe.size or glyphs.size}))
            if (size := self.glyphs.size) != glyphs.size:
                raise InputError(f"the model draws {size} pixels a side: drop --size")
        task = type(self)(recipe.model_copy(update={"memories": None}), glyphs)
        task.recipe, task.memories = recipe, list(settings.get("memories") or self.memories)
        # An exam holds the keys of four sequences, and two copies while it arranges them.
        most = max(task.memories)
        require_memory(12 * most * recipe.key_dim, f"a test among {most:,} memories", "use fewer")
        if glyphs is not self.glyphs:
            known = {*seen, *self.glyphs.fingerprints(self.trained_on)}
            every = glyphs.fingerprints(torch.arange(len(glyphs)))
            is_known = torch.tensor([fingerprint in known for fingerprint in every])
            if is_known.all():
                raise InputError(
                    f"the model was trained on all of these {len(glyphs):,} glyphs, so none is "
                    "left to test it on: choose others"
                )
            task.trained_on = is_known.nonzero()[:, 0]
            task.pools = dict.fromkeys(glyphs.splits, (~is_known).nonzero()[:, 0])
        return task

    def recall(
        self, model: Transformer, queries: Tensor, keys: Tensor, pixels: Pictures
    ) -> Pictures:
        size, dim = self.glyphs.size, self.recipe.key_dim
        if pixels.ndim < 3 or pixels.shape[-2:] != (size, size) or keys.shape[-1:] != (dim,):
            raise InputError(
                f"this model takes keys (..., M, {dim}) and pixels (..., M, {size}, {size})"
            )
        if pixels.numel() and not 0 <= pixels.min() <= pixels.max() <= 1:
            raise InputError("pixels must lie in 0..1: divide a glyph table's by 255")
        flat = pixels.flatten(-2).float()
        batch = batch_shape(queries, keys, flat)
        queries, keys, flat = (
            x.expand(*batch, -1, -1).reshape(batch.numel(), *x.shape[-2:])
            for x in (queries, keys, flat)
        )
        logits = super().logits(model, (queries, keys, flat.unflatten(-1, (size, size))))
        return logits.view(*batch, *logits.shape[1:])

    def logits(self, model: Transformer, inputs: ModelInputs) -> Pictures:
        """Exams and prompts name their glyphs by row, so that very many need not all be held."""
        queries, keys, rows = inputs
        if keys.shape[1] <= PIECE:
            return super().logits(model, (queries, keys, self.glyphs.pixels[rows.cpu()]))
        anything = torch.zeros(queries.shape[:2], dtype=torch.long)
        return answer_in_pieces(model, inputs, self.glyphs.pixels, anything)[0]

    def answer(self, model: Transformer, exam: EvalBatch) -> Answer:
        """ISR² is the summed squared weights off the targets over those on them."""
        count, ratios = exam.inputs[1].shape[1], []
        if count > PIECE:
            return answer_in_pieces(model, exam.inputs, self.glyphs.pixels, exam.asked)
        with model.capture_inputs(ContextMemory) as seen:
            logits = self.logits(model, exam.inputs)
        for layer, x in seen.items():
            if layer.store.has_weights():
                squares = layer.weights(x, count, first=count).square()
                targets = exam.asked[:, None, :, None].to(x.device).expand(*squares.shape[:-1], 1)
                signal = squares.gather(-1, targets).sum((0, 2, 3))
                ratios.append((squares.scatter_(-1, targets, 0).sum((0, 2, 3)) / signal).sqrt())
        return logits, torch.cat(ratios) if ratios else None

    def predictions(self, model: Transformer) -> tuple[list[float], float]:
        """From the first layer's store, with what it learned. A hybrid has no prediction."""
        layers, dim = model.layers(ContextMemory), self.recipe.key_dim
        stores = {repr(layer.store.base) for layer in layers}
        if len(stores) != 1 or not self.scenario.follows_formula(layers[0].store.base):
            return super().predictions(model)
        first, learned = layers[0], layers[0].store.values()
        with model.capture_inputs(ContextMemory) as seen:
            self.logits(model, self.eval_batch("validation", FEWEST, 256).inputs)
        for name, gate in first.gates.items():
            if hasattr(first.store.base, name):  # such as keep: its mean over the memories
                learned[name] = float(gate(seen[first][:, :FEWEST]).sigmoid().mean())
            elif name in first.store.base.default_inputs(dim):  # the formula knows only that one
                return super().predictions(model)
        store, similarity = first.store.base.with_options(**learned), self.recipe.similarity
        ratios = [store.predicted_isr(count, dim, similarity=similarity) for count in self.memories]
        return ratios, store.capacity(dim, similarity=similarity)

    def notes(self, text: str) -> list[str]:
        notes, held_out, unseen = [], len(self.pools[self.split]), self.unseen(text)
        for name in parts_of(self.store):
            if name != "none" and not is_a_store(name):
                notes.append(
                    f"{name} is a whole nn.Module, so it did not get the start that makes the "
                    "built-in layers learn, and may score far lower for that alone. To get it, "
                    "write its rule as a toyformer.RecurrentStore."
                )
        if max(self.memories) > held_out:
            notes.append(f"Above {held_out:,} memories, each glyph is stored under several keys.")
        elif not self.recipe.memories and held_out < FEW_GLYPHS:
            notes.append(
                f"There are only {held_out} {self.split} glyphs, so no more memories than that "
                "were tried. A larger --charset tells stores apart better."
            )
        if seen := [char for char in distinct(characters_in(text)) if char not in unseen]:
            notes.append(
                f"Pictured, but among the training glyphs: {describe(seen)}. "
                "The model may draw these better than glyphs that it never saw."
            )
        return notes


def _at(stored: Tensor, asked: Indices) -> Tensor:
    """From each sequence, what is stored at the positions that are asked for."""
    return stored[torch.arange(len(stored))[:, None], asked]
