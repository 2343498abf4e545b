"""An estimate of a model's peak memory, so that one that is too large is refused up front.

The factors count the tensors of each shape that are alive at once. `make bench FLAGS=footprint`
compares the estimate with measured peaks.
"""

from typing import NamedTuple

from toyformer.config import Recipe
from toyformer.data.glyphs import GlyphSet
from toyformer.model.layers import UNTIED_SWIGLU
from toyformer.model.slots import is_a_store
from toyformer.stores import make_store

LIBRARY_FLOATS = 170e6
"""Importing torch, Lightning and the rest takes about this many 4-byte numbers."""


class PassSize(NamedTuple):
    """The size of one forward pass: the tokens that write and read, and the sequences."""

    writers: int
    readers: int
    sequences: int = 1


def peak_floats(
    recipe: Recipe, glyphs: GlyphSet, train_pass: PassSize, eval_pass: PassSize
) -> float:
    """Estimate the most float32 numbers that are held while saving, training or evaluating."""
    config, pixels = recipe.model, glyphs.size**2
    width, key_width, blocks = config.width, config.heads * recipe.key_dim, config.blocks()
    parameters = width * (2 * pixels + recipe.key_dim)
    # These count the numbers that the largest block holds for a token and for a sequence.
    per_token, per_sequence = 0.0, 0.0
    for block in blocks:
        mlp_only = block.context_store == "none"
        hidden = config.weight_memories * (block.weight_store != "none")
        untied = block.weight_store == UNTIED_SWIGLU
        parameters += hidden * ((1 + untied) * (key_width if mlp_only else width) + width)
        parameters += width * key_width if mlp_only else 2 * width * (width + key_width)
        per_token = max(per_token, 10 * width + 5 * key_width + 4 * hidden * untied)
        if is_a_store(block.context_store):
            store, dims = make_store(block.context_store), config.head_sizes
            if store.state_size(2**30, *dims) == (fixed := store.state_size(2**31, *dims)):
                per_sequence = max(per_sequence, config.heads * fixed)

    def activations(size: PassSize) -> float:
        tokens = size.writers + size.readers
        return (
            tokens * per_token
            + 3 * per_sequence * (size.sequences + tokens / 64)
            + 3 * tokens * pixels
        )

    training = 4 * parameters + 1.2 * len(blocks) * activations(train_pass)
    evaluation = 4 * parameters + 0.6 * activations(eval_pass)
    precision_factor = 2 if recipe.trainer.precision == "64-true" else 1
    return (
        LIBRARY_FLOATS
        + 3 * len(glyphs) * pixels
        + precision_factor * max(8 * parameters, training, evaluation)
    )
