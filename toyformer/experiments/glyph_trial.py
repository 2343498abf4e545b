"""A trial whose values are glyphs, so that a recall can be looked at."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.data.glyphs.glyph_set import Indices, Pictures, move_to_front, place_at_positions
from toyformer.evaluation.isr import Recall
from toyformer.experiments.setup import Setup
from toyformer.experiments.trial import Trial
from toyformer.support.randomness import generator, prefix_stable_unit_vectors

DAMAGE = {"masked": 0.5, "noisy": 0.15}
"""These are the default fractions of rows that a masked cue loses and pixels a noisy cue flips."""
NO_ROWS = torch.zeros(0, dtype=torch.long)


class GlyphTrial(Trial):
    """A trial that stores `count` glyphs: those of `first`, then the others in a random order.

    Taking more memories keeps the earlier ones. The scenario's nth question is for the nth glyph.
    """

    def __init__(self, setup: Setup, number: int, count: int, first: Indices = NO_ROWS) -> None:
        assert setup.glyphs is not None
        glyphs = setup.glyphs
        self.rows = move_to_front(first, setup.glyph_order(number))[:count]
        self.pixels = glyphs.pixels[self.rows]
        # Ink is never negative, so uncentred glyphs share a mean that adds up and drowns the rest.
        self.offset = glyphs.mean * setup.centre
        self.custom_cues: Pictures | None = None
        """If set, these take the place of the damaged glyphs."""
        values = self.as_values(self.pixels)
        if setup.keys is not None:
            keys = setup.keys.draw(setup.seed, number, 0, len(values))
        elif setup.cue == "key":
            keys = prefix_stable_unit_vectors(f"keys {number}", setup.seed, len(values), setup.dim)
        else:  # as in a Hopfield network
            keys = normalize(values, dim=-1)
        tensors = keys, values, self.as_values(glyphs.mean[None])
        super().__init__(setup, number, *(tensor.to(setup.device) for tensor in tensors))

    def as_values(self, pictures: Pictures) -> Tensor:
        return (pictures - self.offset).flatten(1)

    def as_pictures(self, recall: Recall) -> Pictures:
        return recall.rescaled().cpu().view(-1, *self.offset.shape) + self.offset

    def as_display_pictures(self, recall: Recall) -> Pictures:
        """Return `as_pictures`, but blank for a lost memory, which would show magnified noise."""
        pictures = self.as_pictures(recall)
        pictures[recall.is_lost()] = 0
        return pictures

    def damaged_cues(self, questions: Indices) -> Pictures:
        """Return the cues for these glyphs. Masked pixels count as unknown, not as blank."""
        cues = self.pixels[questions]
        damage = self.setup.damage or DAMAGE[self.setup.cue]
        if self.setup.cue == "masked":
            kept_rows = round(cues.shape[-2] * (1 - damage))
            cues[:, kept_rows:] = self.offset[kept_rows:]
            return cues
        uniform = torch.rand(cues.shape, generator=generator("cues", self.setup.seed, self.number))
        return torch.where(uniform < damage, 1 - cues, cues)

    def queries(self, questions: Indices, target_keys: Tensor) -> Tensor:
        if self.setup.cue == "key":
            return super().queries(questions, target_keys)
        cues = self.damaged_cues(questions) if self.custom_cues is None else self.custom_cues
        return normalize(self.as_values(cues), dim=-1).to(target_keys)

    def _arrange_memories(self, count: int) -> tuple[Tensor, Tensor, Indices]:
        keys, values, queried = super()._arrange_memories(count)
        return keys, place_at_positions(values, queried), queried
