"""A trained model together with its glyphs: what `load_model` returns."""

import pandas as pd
import torch
from torch import Tensor, nn

from toyformer.data import memory_counts
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation import inspection
from toyformer.model import ContextMemory, Transformer, WeightMemory
from toyformer.tasks import ModelInputs, Task


class TrainedModel(nn.Module):
    """A trained transformer and its task, which together draw characters from memory."""

    def __init__(self, transformer: Transformer, task: Task) -> None:
        super().__init__()
        self.transformer = transformer
        self.task = task

    def forward(self, *inputs: Tensor) -> Pictures:
        return Task.logits(self.task, self.transformer, inputs).sigmoid()

    @torch.no_grad()
    def draw(self, text: str, *, memories: int | None = None, seed: int = 0) -> Pictures:
        """Recall the characters from among `memories` glyphs, as (characters, H, W) in 0..1.

        A model that holds its glyphs in its weights draws from the code points alone.
        """
        inputs = self._prompt(text, memories, seed)
        task = self.task if self.task.fixed_memories else self.task.with_extra_glyphs(text)
        return task.logits(self.transformer, inputs)[0].sigmoid().float().cpu()

    def _prompt(self, text: str, memories: int | None, seed: int) -> ModelInputs:
        text = "".join(characters_in(text))
        if not text:
            raise InputError("there is no character to draw: the text is empty")
        if (memories is not None and not memories > 0) or not seed >= 0:
            raise InputError(
                f"memories must be above 0 and seed at least 0, not {memories} and {seed}"
            )
        return self.task.prompt(text, memories, seed)

    def recall(self, queries: Tensor, keys: Tensor, pixels: Pictures) -> Pictures:
        """Store pixels (..., M, H, W) in 0..1 under unit keys (..., M, d), and draw each query."""
        return self.task.recall(self.transformer, queries, keys, pixels).sigmoid()

    def inspect(self, char: str, *, memories: int | None = None, seed: int = 0) -> pd.DataFrame:
        """Return `draw`'s weights, with a row for each layer, head, and token or hidden unit."""
        return self.inspect_recall(char, memories, seed).table[inspection.COLUMNS]

    @torch.no_grad()
    def inspect_recall(self, char: str, memories: int | None, seed: int) -> inspection.Inspection:
        """Inspect `draw`'s recall of one character, in the layers that hold the glyphs."""
        task = self.task
        if (length := len(characters_in(char))) != 1:
            raise InputError(f"a recall shows a single character, but {char!r} has {length}")
        if not self.can_inspect():
            raise InputError(
                f"{task.store} has no weights to look at: {inspection.NO_WEIGHTS_REASON}"
            )
        inspect_layers = (
            inspection.inspect_hidden_units if task.fixed_memories else inspection.inspect_context
        )
        return inspect_layers(
            self.transformer, task.with_extra_glyphs(char), self._prompt(char, memories, seed), char
        )

    def can_inspect(self) -> bool:
        """Return whether any of the layers that hold the glyphs has weights to show."""
        kind = WeightMemory if self.task.fixed_memories else ContextMemory
        return bool(inspection.layers_by_block(self.transformer, kind))

    def memory_counts(self, text: str, candidates: list[int], asked: bool = False) -> list[int]:
        """Return the `candidates` that have room for `text`, or the count that training fixed."""
        if self.task.fixed_memories:
            return self.task.memories
        text_rows = self.task.with_extra_glyphs(text).glyphs.rows(text).unique()
        return memory_counts.counts_with_room_for(len(text_rows), candidates, asked)
