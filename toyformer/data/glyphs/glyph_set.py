"""A glyph table as tensors, with lookup by character and nearest-neighbour search by picture."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from datasets import Dataset
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.data.glyphs.cell import Bitmap
from toyformer.data.glyphs.characters import characters_in, describe_characters
from toyformer.data.glyphs.table import (
    SHOWCASE,
    SPLITS,
    build_table,
    pixels_of,
    rows_by_character,
)
from toyformer.errors import InputError
from toyformer.support.containers import deduplicate
from toyformer.support.files import digest
from toyformer.support.limits import require_memory

Indices = Int[Tensor, "..."]
Pictures = Float[Tensor, "... height width"]


class UniqueRows(NamedTuple):
    """A text's glyph rows without duplicates, and each character's index into those rows."""

    rows: Indices
    inverse: Indices


def move_to_front(first: Indices, order: Indices) -> Indices:
    """Return the indices in `order`, with those in `first` moved to the front."""
    return torch.cat([first, order[~torch.isin(order, first)]])


def place_at_positions(items: Tensor, positions: Indices) -> Tensor:
    """Move the leading items to `positions`, and keep the other items in their order."""
    return items[move_to_front(positions, torch.arange(len(items))).argsort()]


class GlyphSet:
    """The rows of a glyph table as tensors. Pixel values run from 0 (paper) to 1 (ink)."""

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
        self._row_by_char = rows_by_character(table)
        split = table.data.column("split").to_numpy()
        self.splits = {name: torch.from_numpy(np.flatnonzero(split == name)) for name in SPLITS}

    def __len__(self) -> int:
        return len(self.chars)

    def __contains__(self, char: object) -> bool:
        return char in self._row_by_char

    def rows(self, text: str) -> Indices:
        """Return the row index of each character of `text`."""
        chars = characters_in(text, keep=self)
        if not chars:
            raise InputError("there is no character to draw: the text is empty")
        if missing := [char for char in chars if char not in self]:
            raise InputError(f"{describe_characters(missing)}: not among the {len(self):,} glyphs")
        return torch.tensor([self._row_by_char[char] for char in chars])

    def pictures_of(self, text: str) -> Pictures:
        """Return the bitmap of each character of `text`."""
        return self.pixels[self.rows(text)]

    def unique_rows(self, text: str) -> UniqueRows:
        """Return the rows of `text` without duplicates, in order of first appearance."""
        rows = self.rows(text).tolist()
        unique = deduplicate(rows)
        return UniqueRows(torch.tensor(unique), torch.tensor([unique.index(row) for row in rows]))

    def shuffled_rows(self, splits: Iterable[str], rng: torch.Generator) -> Indices:
        """Return the rows of the given splits, one split after another and each shuffled."""
        pools = [self.splits[split] for split in splits]
        return torch.cat([pool[torch.randperm(len(pool), generator=rng)] for pool in pools])

    def showcase(self) -> str:
        """Return the default character to picture, which is one that no model trains on."""
        held_out = (self.chars[row] for row in self.splits["test"].tolist())
        typeable = (char for char in held_out if characters_in(char) == [char])
        return SHOWCASE[0] if SHOWCASE[0] in self else next(typeable, self.chars[0])

    def with_bitmaps(self, extra_bitmaps: dict[str, Bitmap]) -> "GlyphSet":
        """Return a copy that includes these bitmaps.

        A new character becomes a test glyph, or an alias if another glyph has the same bitmap.
        """
        pixels = pixels_of(self.table)
        bitmaps = {char: pixels[row] for char, row in self._row_by_char.items()}
        split_of = dict(zip(self.chars, self.table["split"][:], strict=True))
        return GlyphSet(build_table(bitmaps | extra_bitmaps, split_of))

    def with_random_bitmaps(self, rng: torch.Generator) -> "GlyphSet":
        """Return the same characters with random binary pixels, which no model can compress."""
        ink = 255 * torch.randint(2, self.pixels.shape, generator=rng, dtype=torch.uint8).numpy()
        return self.with_bitmaps({char: ink[row] for char, row in self._row_by_char.items()})

    def nearest(self, pictures: Pictures) -> Indices:
        """Return the row of the glyph with the highest cosine to each picture, after centring."""
        chunks = self.subtract_mean(pictures).split(256)
        rows = torch.cat([(chunk @ self.directions.T).argmax(-1) for chunk in chunks])
        return rows.view(pictures.shape[:-2])

    def fingerprints(self, rows: Indices) -> list[str]:
        """Return a hash of each row's bitmap, which is the same in any glyph set."""
        return [digest(glyph.tobytes()) for glyph in self.pixels[rows].numpy()]

    def subtract_mean(self, pictures: Pictures) -> Tensor:
        """Subtract the mean glyph from each picture, and flatten it into a row."""
        return (pictures.detach().cpu().float() - self.mean).reshape(-1, self.size**2)

    @functools.cached_property
    def directions(self) -> Tensor:
        """Return each glyph minus the mean glyph, as a unit vector."""
        return normalize((self.pixels - self.mean).flatten(1), dim=-1)

    @functools.cached_property
    def mean_share(self) -> float:
        """Return the fraction of the glyphs' mean squared norm that lies in their mean."""
        return min(1.0, float(self.mean.square().sum() / self.pixels.square().sum((1, 2)).mean()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Return a hash that is equal for two sets only if they hold the same bitmaps."""
        return digest(pixels_of(self.table).tobytes())
