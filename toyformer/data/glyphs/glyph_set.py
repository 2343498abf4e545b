"""A glyph table as tensors: finding a character, and telling which glyph a picture is nearest."""

import functools
import math
from collections.abc import Iterable

import numpy as np
import torch
from datasets import Dataset
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.data.glyphs.cell import Bitmap
from toyformer.data.glyphs.characters import characters_in, describe
from toyformer.data.glyphs.table import (
    SHOWCASE,
    SPLITS,
    build_table,
    pixels_of,
    rows_by_character,
)
from toyformer.errors import InputError
from toyformer.support.containers import distinct
from toyformer.support.files import digest
from toyformer.support.limits import require_memory

Indices = Int[Tensor, "..."]
Pictures = Float[Tensor, "... height width"]


def starting_with(first: Indices, order: Indices) -> Indices:
    """The rows of `order`, with those of `first` moved to the front."""
    return torch.cat([first, order[~torch.isin(order, first)]])


def placed(items: Tensor, positions: Indices) -> Tensor:
    """The items in an order that has the first of them at these positions."""
    return items[starting_with(positions, torch.arange(len(items))).argsort()]


class GlyphSet:
    """The rows of a glyph table. Ink runs from 0 to 1."""

    def __init__(self, table: Dataset) -> None:
        pixels = math.prod(table.features["pixels"].shape) * len(table)
        require_memory(
            4 * pixels, f"a set of {len(table):,} glyphs", "use fewer, or a smaller --size"
        )
        self.table = table
        self.chars: list[str] = table["char"][:]
        self.pixels = torch.from_numpy(pixels_of(table).astype(np.float32)).div_(255)
        self.size = self.pixels.shape[-1]
        self.mean = self.pixels.mean(0)
        self._row = rows_by_character(table)
        split = table.data.column("split").to_numpy()
        self.splits = {name: torch.from_numpy(np.flatnonzero(split == name)) for name in SPLITS}

    def __len__(self) -> int:
        return len(self.chars)

    def __contains__(self, char: object) -> bool:
        return char in self._row

    def rows(self, text: str) -> Indices:
        """The row of each character of `text`."""
        chars = characters_in(text, keep=self)
        if not chars:
            raise InputError("there is no character to draw: the text is empty")
        if missing := [char for char in chars if char not in self]:
            raise InputError(f"{describe(missing)}: not among the {len(self):,} glyphs")
        return torch.tensor([self._row[char] for char in chars])

    def pictures_of(self, text: str) -> Pictures:
        return self.pixels[self.rows(text)]

    def distinct_rows(self, text: str) -> tuple[Indices, Indices]:
        """The rows of `text` with repeats left out, and each character's place among those."""
        rows = self.rows(text).tolist()
        once = distinct(rows)
        return torch.tensor(once), torch.tensor([once.index(row) for row in rows])

    def shuffled(self, splits: Iterable[str], random: torch.Generator) -> Indices:
        """The rows of one split after another, each in a random order."""
        pools = [self.splits[split] for split in splits]
        return torch.cat([pool[torch.randperm(len(pool), generator=random)] for pool in pools])

    def showcase(self) -> str:
        """The character to picture when none is asked for: one that no model trains on."""
        held_out = (self.chars[row] for row in self.splits["test"].tolist())
        typeable = (char for char in held_out if characters_in(char) == [char])
        return SHOWCASE[0] if SHOWCASE[0] in self else next(typeable, self.chars[0])

    def extended(self, more: dict[str, Bitmap]) -> "GlyphSet":
        """With these bitmaps. A new character is a test glyph, or else its twin's alias."""
        own = pixels_of(self.table)
        bitmaps = {char: own[row] for char, row in self._row.items()}
        split_of = dict(zip(self.chars, self.table["split"][:], strict=True))
        return GlyphSet(build_table(bitmaps | more, split_of))

    def randomised(self, random: torch.Generator) -> "GlyphSet":
        """The same characters with coin flips for pixels, which no model can compress."""
        ink = 255 * torch.randint(2, self.pixels.shape, generator=random, dtype=torch.uint8).numpy()
        return self.extended({char: ink[row] for char, row in self._row.items()})

    def nearest(self, pictures: Pictures) -> Indices:
        """The glyph of the whole set with the highest cosine, the mean glyph taken from both."""
        parts = self.centred(pictures).split(256)
        rows = torch.cat([(part @ self.directions.T).argmax(-1) for part in parts])
        return rows.view(pictures.shape[:-2])

    def fingerprints(self, rows: Indices) -> list[str]:
        """For each row, a text that is the same for its bitmap in any set."""
        return [digest(glyph.tobytes()) for glyph in self.pixels[rows].numpy()]

    def centred(self, pictures: Pictures) -> Tensor:
        """Each picture minus the mean glyph, as a row."""
        return (pictures.detach().cpu().float() - self.mean).reshape(-1, self.size**2)

    @functools.cached_property
    def directions(self) -> Tensor:
        """Each glyph minus the mean glyph, as a unit vector."""
        return normalize((self.pixels - self.mean).flatten(1), dim=-1)

    @functools.cached_property
    def mean_share(self) -> float:
        """The share of the glyphs' squared length that lies in their mean."""
        return min(1.0, float(self.mean.square().sum() / self.pixels.square().sum((1, 2)).mean()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for two sets only if they hold the same bitmaps."""
        return digest(pixels_of(self.table).tobytes())
