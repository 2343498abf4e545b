"""Glyphs in a causal context: as in a language model, every token writes and reads.

tokens:   k₁  記  k₂  山  k₃  川    k₃   k₁
to draw:                            川   記
"""

from toyformer.config import Recipe
from toyformer.data.glyphs.glyph_set import GlyphSet
from toyformer.tasks.context import ContextTask
from toyformer.tasks.context_models import CausalModel


class CausalTask(ContextTask):
    """The context task's batches, given to a causal model."""

    model_class = CausalModel
    settings = (*ContextTask.settings, "model.convolution")

    def __init__(self, recipe: Recipe, glyphs: GlyphSet) -> None:
        super().__init__(recipe, glyphs)
        self.longest_sequence = 3 * recipe.train_memories  # a key, a glyph and a query each

    def tokens_for(self, memories: int) -> int:
        return 2 * memories
