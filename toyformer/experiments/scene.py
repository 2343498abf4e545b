"""Glyphs stored under keys, in a fixed order: taking more memories keeps the earlier ones."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.errors import InputError
from toyformer.evaluation.isr import isr, rescaled, split_recall
from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows
from toyformer.memories.keys import RealKeys
from toyformer.memories.scenarios import make_scenario, placed
from toyformer.randomness import generator, growing_unit_vectors, noisy_queries
from toyformer.stores import Store

Cue = Literal["key", "masked", "noisy"]
DAMAGE = {"masked": 0.5, "noisy": 0.15}
"""By default, the share of rows that a masked cue loses and of pixels that a noisy cue flips."""


@dataclass(frozen=True)
class Staging:
    """How glyphs are stored and asked for.

    With the cue `key`, each has a random key, or one of `keys`. Otherwise a glyph is its own key
    and a damaged copy is the query, as in a Hopfield network.
    """

    dim: int = 64
    similarity: float = 1.0
    cue: Cue = "key"
    damage: float | None = None
    centre: bool = True
    seed: int = 0
    device: str = "cpu"
    scenario: str = "all"
    keys: RealKeys | None = None

    def available(self, glyphs: GlyphSet) -> tuple[int, str]:
        """The most memories that can be stored, and what there are no more of."""
        scarce = self.keys is not None and len(self.keys) < len(glyphs)
        return (len(self.keys or ()), "keys") if scarce else (len(glyphs), "glyphs")


class Scene:
    """`count` memories: the glyphs of `first`, then the others in a random order.

    `own` is a picture to store before them all, which need not be in the set. The scenario puts the
    first glyphs where it asks for them, so target n is both its nth question and the nth glyph.
    """

    def __init__(
        self,
        glyphs: GlyphSet,
        first: Rows,
        count: int,
        staging: Staging,
        trial: int = 0,
        own: Pictures | None = None,
    ) -> None:
        self.staging, self.trial, self.mean = staging, trial, glyphs.mean
        order = torch.randperm(len(glyphs), generator=generator("order", staging.seed, trial))
        self.rows = torch.cat([first, order[~torch.isin(order, first)]])[:count]
        self.pixels = glyphs.pixels[self.rows]
        if own is not None:
            self.rows = torch.cat([torch.tensor([-1]), self.rows])[:count]
            self.pixels = torch.cat([own[None], self.pixels])[:count]
        # Ink is never negative, so uncentred glyphs share a mean that adds up and drowns the rest.
        self.offset = glyphs.mean if staging.centre else torch.zeros_like(glyphs.mean)
        self.values = (self.pixels - self.offset).flatten(1).to(staging.device)
        self._arranged: dict[int, tuple[Tensor, Tensor, Rows]] = {}
        if staging.keys is not None:
            self.keys = staging.keys.draw(staging.seed, trial, 0, len(self.rows)).to(staging.device)
        elif staging.cue == "key":
            keys = growing_unit_vectors(f"keys {trial}", staging.seed, len(self.rows), staging.dim)
            self.keys = keys.to(staging.device)
        else:
            self.keys = normalize(self.values, dim=-1)

    def damaged(self, targets: Rows) -> Pictures:
        """The cues for these memories. What is masked is unknown, not blank."""
        cues, damage = self.pixels[targets], self.staging.damage or DAMAGE[self.staging.cue]
        if self.staging.cue == "masked":
            kept = round(cues.shape[-2] * (1 - damage))
            cues[:, kept:] = self.offset[kept:]
            return cues
        chances = torch.rand(cues.shape, generator=generator("cues", self.staging.seed, self.trial))
        return torch.where(chances < damage, 1 - cues, cues)

    def arranged(self, count: int) -> tuple[Tensor, Tensor, Rows]:
        """The first `count` keys and values as the scenario writes them, and what it asks for."""
        if count not in self._arranged:
            random = generator("scenario", self.staging.seed, self.trial)
            scenario, every = make_scenario(self.staging.scenario), torch.arange(count)
            keys, asked = scenario.arranged(self.keys[:count].cpu(), random)
            order = placed(every[: len(asked)], every[len(asked) :], asked, count)
            self._arranged = {count: (keys.to(self.keys), self.values[order], asked)}
        return self._arranged[count]

    def split(
        self, store: Store, count: int, targets: Rows, cues: Pictures | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each target among `count` memories: its weight, the interference, and its value."""
        keys, values, asked = self.arranged(count)
        if targets.max() >= len(asked):
            raise InputError(
                f"the scenario {self.staging.scenario} asks for {len(asked)} of {count:,} "
                f"memories: give --char at most {len(asked)} different characters"
            )
        positions = asked[targets.cpu()].to(keys.device)
        if self.staging.cue == "key":
            random = generator("queries", self.staging.seed, self.trial)
            queries = noisy_queries(random, keys[positions], self.staging.similarity)
        else:
            cues = self.damaged(targets) if cues is None else cues
            queries = normalize((cues - self.offset).flatten(1), dim=-1).to(keys)
        return *split_recall(store, queries, keys, values, positions), values[positions]

    def recall(
        self, store: Store, count: int, targets: Rows, cues: Pictures | None = None
    ) -> tuple[Pictures, Tensor]:
        """What `store` draws for each target among the first `count` memories, and its ISR."""
        parts = self.split(store, count, targets, cues)
        return self.as_pictures(rescaled(*parts)), isr(*parts).cpu()

    def as_pictures(self, values: Tensor) -> Pictures:
        return values.cpu().view(-1, *self.offset.shape) + self.offset
