"""Glyphs in the context: M tokens that each hold a key and a glyph, then queries.

    tokens:   (k₁, 記)  (k₂, 山)  (k₃, 川)    k₃   k₁
    to draw:                                  川   記

Keys are new in every sequence, so the weights cannot know an answer.
"""

import copy
import math
from collections.abc import Set
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.config import GlyphSource, Recipe
from toyformer.config.recipe import split_hybrid
from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import characters_in, describe_characters
from toyformer.data.glyphs.glyph_set import GlyphSet, Indices, Pictures, place_at_positions
from toyformer.data.scenarios import All, Oldest, make_scenario, require_questions
from toyformer.errors import InputError
from toyformer.model import ContextMemory, Transformer
from toyformer.model.slots import module_options, modules_in
from toyformer.stores.runtime.checks import batch_shape
from toyformer.stores.runtime.introspection import may_depend_on_order
from toyformer.support.containers import deduplicate
from toyformer.support.limits import require_memory
from toyformer.support.randomness import (
    generator,
    noisy_queries,
    prefix_stable_unit_vectors,
    unit_vectors,
)
from toyformer.tasks.base import (
    EvalBatch,
    ModelInputs,
    Task,
    TrainingBatch,
    load_recipe_glyphs,
)
from toyformer.tasks.context_models import ContextModel
from toyformer.tasks.footprint import PassSize
from toyformer.tasks.streaming import STREAM_CHUNK, streamed_logits

MIN_MEMORIES = 4
"""A sequence has at least this many memories by default."""
FEW_GLYPHS = 64
MAX_EVAL_MEMORIES = 2**22
"""An evaluation batch holds at most this many memories, unless that leaves too few sequences."""
MIN_EVAL_RECALLS = 256
"""An evaluation batch aims for this many recalls even if the scenario queries few memories."""


class ContextInputs(NamedTuple):
    """The inputs of a context model, for a batch of sequences."""

    queries: Tensor
    keys: Tensor
    glyphs: Tensor
    """These are pixels in a training batch, and rows of the glyph set in an evaluation batch or a
    prompt."""


class ContextTask(Task):
    """A task that trains on the training glyphs and evaluates on glyphs the model never saw."""

    model_class: ClassVar[type[Transformer]] = ContextModel
    slot = "context_store"
    stores = ("outer", "least-squares", "relu", "relu2", "softmax")
    settings: ClassVar[tuple[str, ...]] = (
        "similarity",
        "scenario",
        "flip",
        "crowding",
        "train_memories",
        "curriculum",
        "model.write_gate",
    )

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        if (modules := modules_in(recipe.model)) and not self.model_class.causal:
            scenario = "" if recipe.scenario == "all" else f" --scenario {recipe.scenario}"
            raise InputError(f"{modules[0]} is an nn.Module, which needs --config causal{scenario}")
        held_out = min(len(rows) for rows in glyphs.splits.values())
        if not held_out:
            raise InputError(
                "training needs 3 glyphs, one each for training, validation and test; "
                f"there are {len(glyphs)}"
            )
        kind = f"{self.split} glyphs, a tenth of all {len(glyphs):,}"
        self.memories = memory_counts.choose_memory_counts(
            recipe.memory_counts_for(held_out), MIN_MEMORIES, 1024, held_out, kind
        )
        self.train_rows, self.longest_sequence = glyphs.splits["train"], recipe.train_memories
        self.scenario = make_scenario(recipe.scenario)
        self.pools = glyphs.splits
        """Each split's evaluation batches are drawn from these rows of the glyph set."""
        for count in {
            min(MIN_MEMORIES, recipe.train_memories),
            recipe.train_memories,
            *self.memories,
        }:
            self._count_queries(count)  # A faulty scenario fails here, before any training.

    def batch(self, rng: torch.Generator, progress: float = 1.0) -> TrainingBatch:
        recipe = self.recipe
        max_count = recipe.train_memories
        min_count = min(MIN_MEMORIES, max_count)
        # Until a linear store has found the keys, long sequences give it little but noise.
        reach = progress / recipe.curriculum if progress < recipe.curriculum else 1
        exponent = reach * torch.rand((), generator=rng).item()
        count = round(min_count * (max_count / min_count) ** exponent)
        shape = (max(1, recipe.batch // count), count)
        rows = self.train_rows[torch.randint(len(self.train_rows), shape, generator=rng)]
        pixels = self.glyphs.pixels[rows]
        # Pixels flip in both input and target, so the model must copy, not guess a likely glyph.
        flip_probability = recipe.flip * torch.rand(*shape, 1, 1, generator=rng) ** 3
        pixels = torch.where(
            torch.rand(pixels.shape, generator=rng) < flip_probability, 1 - pixels, pixels
        )
        keys = unit_vectors(rng, *shape, recipe.key_dim)
        if recipe.crowding and torch.rand((), generator=rng) < recipe.crowding:
            spread = 0.2 ** torch.rand(len(keys), 1, 1, generator=rng)
            centre = unit_vectors(rng, len(keys), 1, recipe.key_dim)
            keys = normalize(centre + spread * keys, dim=-1)
        queries, keys, targets = self._make_queries(rng, keys, count)
        return TrainingBatch(
            ContextInputs(queries, keys, pixels), _gather_positions(pixels, targets)
        )

    def eval_batch(
        self, split: str, memories: int, recalls: int, fewest_sequences: int = 1
    ) -> EvalBatch:
        rng, pool = generator(f"{split} exam", memories), self.pools[split]
        sequences = max(
            recalls / memories, min(recalls, MIN_EVAL_RECALLS) / self._count_queries(memories)
        )
        sequences = min(sequences, MAX_EVAL_MEMORIES / memories)
        # Where there are more memories than glyphs, each glyph is stored under several keys.
        orders = [
            torch.randperm(max(len(pool), memories), generator=rng)[:memories] % len(pool)
            for _ in range(max(math.ceil(sequences), fewest_sequences))
        ]
        rows = pool[torch.stack(orders)]
        keys = unit_vectors(rng, *rows.shape, self.recipe.key_dim)
        queries, keys, targets = self._make_queries(rng, keys, recalls)
        return EvalBatch(
            ContextInputs(queries, keys, rows), _gather_positions(rows, targets), targets
        )

    def oldest_batch(
        self, model: Transformer, split: str, memories: int, recalls: int
    ) -> EvalBatch | None:
        """Where order cannot matter every memory is oldest, and a scenario asks for its own."""
        order_matters = model.causal or any(
            may_depend_on_order(layer.store.base) for layer in model.layers(ContextMemory)
        )
        if not (order_matters and isinstance(self.scenario, All)):
            return None
        task = copy.copy(self)
        task.scenario = Oldest()
        return task.eval_batch(split, memories, recalls)

    def largest_passes(self) -> tuple[PassSize, PassSize]:
        recipe, memories = self.recipe, min(max(self.memories), STREAM_CHUNK)
        glyphs = max(recipe.batch, recipe.train_memories)
        training = PassSize(
            self.tokens_for(glyphs), glyphs, glyphs // min(MIN_MEMORIES, recipe.train_memories)
        )
        # The final evaluation batch has at least four sequences and at least 1,024 memories.
        queries = min(self._count_queries(memories), 1024)
        sequences = max(4, 1024 // memories, MIN_EVAL_RECALLS // queries)
        return training, PassSize(
            self.tokens_for(sequences * memories), sequences * queries, 1024 // self.memories[0]
        )

    def _make_queries(
        self, rng: torch.Generator, keys: Tensor, max_queries: int
    ) -> tuple[Tensor, Tensor, Indices]:
        """Return the queries, the keys as the scenario writes them, and each query's target."""
        keys, targets = self.scenario.arrange_batch(keys, rng)
        targets = targets[:, torch.randperm(targets.shape[1], generator=rng)[:max_queries]]
        return (
            noisy_queries(rng, _gather_positions(keys, targets), self.recipe.similarity),
            keys,
            targets,
        )

    def _count_queries(self, memories: int) -> int:
        """Return how many of these memories the scenario queries."""
        rng = generator("questions")
        keys = unit_vectors(rng, memories, self.recipe.key_dim)
        return len(self.scenario.arrange_batch(keys, rng)[1])

    def prompt(self, text: str, memories: int | None, seed: int) -> ContextInputs:
        """Store `text` at the positions that the scenario queries, and other glyphs elsewhere.

        Held-out glyphs are used first, and training glyphs only once those run out.
        """
        recipe, glyphs = self.recipe, self.with_extra_glyphs(text).glyphs
        text_rows, char_indices = glyphs.unique_rows(text)
        text_count = len(text_rows)
        count = min(max(16, text_count), len(glyphs)) if memories is None else memories
        if count > max(self.memories):
            memory_counts.require_enough_items(count, len(glyphs), "glyphs")
        memory_counts.counts_with_room_for(text_count, [count], asked=True)
        splits = (
            ("validation", "train", "test") if recipe.tuning else ("test", "validation", "train")
        )
        order = glyphs.shuffled_rows(splits, generator("prompt", seed))
        others = order[~torch.isin(order, text_rows)] if len(order) > text_count else order
        keys = prefix_stable_unit_vectors("keys", seed, count, recipe.key_dim)
        keys, queried = self.scenario.arrange_batch(keys, generator("scenario", seed))
        require_questions(text_count, queried, recipe.scenario)
        targets = queried[:text_count]
        filler = others[torch.arange(count - text_count) % len(others)]
        rows = place_at_positions(torch.cat([text_rows, filler]), targets)
        queries = noisy_queries(generator("queries", seed), keys[targets], recipe.similarity)
        return ContextInputs(queries[None, char_indices], keys[None], rows[None])

    def with_settings(self, seen: Set[str] = frozenset(), **settings: Any) -> Self:
        """Allow any number of memories, and evaluate on all new glyphs that were not trained on."""
        recipe, glyphs = self.recipe.model_copy(update=settings), self.glyphs
        if settings.keys() & GlyphSource.model_fields:
            glyphs = load_recipe_glyphs(
                recipe.model_copy(update={"size": recipe.size or glyphs.size})
            )
            if (size := self.glyphs.size) != glyphs.size:
                raise InputError(f"the model draws glyphs of {size} × {size} pixels: drop --size")
        task = type(self)(recipe.model_copy(update={"memories": None}), glyphs)
        task.recipe, task.memories = recipe, list(settings.get("memories") or self.memories)
        # An evaluation batch holds four sequences' keys, and two copies while they are arranged.
        max_memories = max(task.memories)
        require_memory(
            12 * max_memories * recipe.key_dim,
            f"a test among {max_memories:,} memories",
            "use fewer",
        )
        if glyphs is not self.glyphs:
            known = {*seen, *self.glyphs.fingerprints(self.train_rows)}
            fingerprints = glyphs.fingerprints(torch.arange(len(glyphs)))
            is_known = torch.tensor([fingerprint in known for fingerprint in fingerprints])
            if is_known.all():
                raise InputError(
                    f"the model was trained on all of these {len(glyphs):,} glyphs, so none is "
                    "left to test it on: choose others"
                )
            task.train_rows = is_known.nonzero()[:, 0]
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
        logits = super().logits(
            model, ContextInputs(queries, keys, flat.unflatten(-1, (size, size)))
        )
        return logits.view(*batch, *logits.shape[1:])

    def logits(self, model: Transformer, inputs: ModelInputs) -> Pictures:
        """Look up the glyphs' pixels and run the model.

        Evaluation batches and prompts give glyphs as rows, so that a very long sequence's pixels
        need not all be in memory at once.
        """
        length = ContextInputs(*inputs).keys.shape[1]
        if length > STREAM_CHUNK:
            return streamed_logits(model, inputs, self.glyphs.pixels)
        sequences_per_pass = max(4, STREAM_CHUNK // length)
        logits = []
        for queries, keys, rows in zip(*(x.split(sequences_per_pass) for x in inputs), strict=True):
            pixels = self.glyphs.pixels[rows.cpu()]
            logits.append(super().logits(model, ContextInputs(queries, keys, pixels)))
        return torch.cat(logits)

    def layer_key_dim(self) -> float:
        """A module that takes no `key_dim` has a key dimension of its own, which is unknown."""
        model = self.recipe.model
        dims = {module_options(spec, model).get("key_dim") for spec in modules_in(model)}
        if len(modules_in(model)) < len(split_hybrid(self.store)):
            dims.add(self.recipe.key_dim)
        return (dims.pop() if len(dims) == 1 else None) or math.nan

    def bare_capacity(self, model: Transformer) -> float:
        """Use the first layer's store with the options that it learned. A hybrid has no law."""
        layers, dim = model.layers(ContextMemory), self.recipe.key_dim
        if len(layers) < len(model.blocks) or len({repr(x.store.base) for x in layers}) > 1:
            return math.nan
        layer, store = layers[0], layers[0].store.base
        asks_for_oldest = isinstance(self.scenario, All)
        if self.scenario.median_age(1) is None or (store.forgets and not asks_for_oldest):
            return math.nan
        with model.capture_inputs(ContextMemory) as layer_inputs:
            self.logits(model, self.eval_batch("validation", MIN_MEMORIES, 256).inputs)
        writers = layer_inputs[layer][:, : self.tokens_for(MIN_MEMORIES)]
        learned = layer.store.values()
        for name, gate in layer.gates.items():
            if hasattr(store, name):  # An input such as the decay counts with its mean.
                learned[name] = float(gate(writers).sigmoid().mean())
            elif name in store.default_inputs(dim):  # The formula knows only the default one.
                return math.nan
        return store.with_options(**learned).capacity(dim, similarity=self.recipe.similarity)

    def notes(self, text: str) -> list[str]:
        notes, held_out, unseen = [], len(self.pools[self.split]), self.unseen_chars(text)
        model, pixels = self.recipe.model, self.glyphs.size**2
        for name in modules_in(model) if model.favours_stores else ():
            notes.append(
                f"{name} is an nn.Module, so it did not get the initialisation that the built-in "
                "layers got here, and may score far lower for that alone. A new comparison with "
                "--config causal treats them all alike."
            )
        if model.width < pixels:
            notes.append(
                f"The model is {model.width:,} wide and a glyph has {pixels:,} pixels, so it can "
                f"draw few glyphs exactly. Use --model.width {pixels} to remove this limit."
            )
        if max(self.memories) > held_out:
            notes.append(f"Above {held_out:,} memories, each glyph is stored under several keys.")
        elif not self.recipe.memories and held_out < FEW_GLYPHS:
            notes.append(
                f"There are only {held_out} {self.split} glyphs, so no more memories than that "
                "were tried. A larger --charset tells stores apart better."
            )
        if seen := [char for char in deduplicate(characters_in(text)) if char not in unseen]:
            notes.append(
                f"These pictured glyphs are in the training set: {describe_characters(seen)}. The "
                "model may draw these better than glyphs that it never saw."
            )
        return notes


def _gather_positions(stored: Tensor, positions: Indices) -> Tensor:
    """Return each sequence's entries at the given positions."""
    return stored[torch.arange(len(stored))[:, None], positions]
