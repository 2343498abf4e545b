"""How much memory a model will need, so that one too large is refused before it is begun.

The factors count the tensors of each shape that are alive at once. `make bench FLAGS=footprint`
sets the estimate beside measured peaks.
"""

from typing import NamedTuple

from toyformer.config import Recipe
from toyformer.data.glyphs import GlyphSet
from toyformer.model.layers import UNTIED_SWIGLU
from toyformer.model.slots import is_a_store
from toyformer.stores import make_store

LIBRARIES = 170e6
"""What a process holds once torch, Lightning and the rest are imported, in 4-byte numbers."""


class Work(NamedTuple):
    """The size of one pass through a model."""

    writers: int
    readers: int
    sequences: int = 1
    weights: int = 0
    """For each head, the weights that are looked at to measure the ISR."""


def peak_numbers(recipe: Recipe, glyphs: GlyphSet, batch: Work, exam: Work) -> float:
    """The most float32 numbers that are held while saving, training or examining."""
    shape, pixels = recipe.model, glyphs.size**2
    width, keys, blocks = shape.width, shape.heads * recipe.key_dim, shape.blocks()
    parameters = width * (2 * pixels + recipe.key_dim)
    token, state = 0.0, 0.0  # of the largest block: a token's numbers, and a sequence's
    for block in blocks:
        alone = block.context_store == "none"
        hidden = shape.weight_memories * (block.weight_store != "none")
        untied = block.weight_store == UNTIED_SWIGLU
        parameters += hidden * ((1 + untied) * (keys if alone else width) + width)
        parameters += width * keys if alone else 2 * width * (width + keys)
        token = max(token, 10 * width + 5 * keys + 4 * hidden * untied)
        if is_a_store(block.context_store):
            store, dims = make_store(block.context_store), shape.head_sizes
            if store.state_size(2**30, *dims) == (fixed := store.state_size(2**31, *dims)):
                state = max(state, shape.heads * fixed)

    def held(work: Work) -> float:
        tokens = work.writers + work.readers
        return tokens * token + 3 * state * (work.sequences + tokens / 64) + 3 * tokens * pixels

    training = 4 * parameters + 1.2 * len(blocks) * held(batch)
    examining = 4 * parameters + 0.6 * held(exam) + 2.5 * shape.heads * exam.weights
    doubled = 2 if recipe.trainer.precision == "64-true" else 1
    return LIBRARIES + 3 * len(glyphs) * pixels + doubled * max(8 * parameters, training, examining)
