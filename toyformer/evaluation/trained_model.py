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
    """Draws characters from memory."""

    def __init__(self, transformer: Transformer, task: Task) -> None:
        super().__init__()
        self.transformer = transformer
        self.task = task

    def forward(self, *inputs: Tensor) -> Pictures:
        return Task.logits(self.task, self.transformer, inputs).sigmoid()

    @torch.no_grad()
    def draw(self, text: str, *, memories: int | None = None, seed: int = 0) -> Pictures:
        """The characters as recalled from among so many memories: (characters, H, W), in 0..1.

        A model that holds its glyphs in its weights draws from the code points alone.
        """
        inputs = self._prompt(text, memories, seed)
        task = self.task if self.task.fixed_memories else self.task.including(text)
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
        """The weights in `draw`'s recall: a row for each layer, head, and token or hidden unit."""
        return self.look_inside(char, memories, seed).table[inspection.COLUMNS]

    @torch.no_grad()
    def look_inside(self, char: str, memories: int | None, seed: int) -> inspection.Inspection:
        """`draw`'s recall of one character, in the layers that hold the glyphs."""
        task = self.task
        if (length := len(characters_in(char))) != 1:
            raise InputError(f"one recall is of one character, and {char!r} has {length}")
        if not self.can_inspect():
            raise InputError(f"{task.store} has no weights to look at: {inspection.WHY_NONE}")
        look = inspection.at_hidden_units if task.fixed_memories else inspection.at_context
        return look(
            self.transformer, task.including(char), self._prompt(char, memories, seed), char
        )

    def can_inspect(self) -> bool:
        """Whether any of the layers that hold the glyphs has weights to show."""
        kind = WeightMemory if self.task.fixed_memories else ContextMemory
        return bool(inspection.layers_by_block(self.transformer, kind))

    def memory_counts(self, text: str, usual: list[int], asked: bool = False) -> list[int]:
        """Those of the `usual` counts that have room for `text`, or the one that training fixed."""
        if self.task.fixed_memories:
            return self.task.memories
        shown = self.task.including(text).glyphs.rows(text).unique()
        return memory_counts.with_room_for(len(shown), usual, asked)
