"""A glyph table as tensors: finding a character, and telling which glyph a picture is nearest."""

import functools
import math

import numpy as np
import torch
from datasets import Dataset
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.errors import InputError
from toyformer.glyphs.characters import characters_in, describe
from toyformer.glyphs.table import (
    SHOWCASE,
    SPLITS,
    build_table,
    pixels_of,
    replace_rows,
    rows_by_character,
)
from toyformer.support.files import digest
from toyformer.support.limits import require_memory

Rows = Int[Tensor, "..."]
Pictures = Float[Tensor, "... height width"]

RIVALS = 1024
"""The glyphs that pictures are compared with at a time: few enough to stay in the cache."""


class GlyphSet:
    """The rows of a glyph table. Ink runs from 0 to 1."""

    def __init__(self, table: Dataset) -> None:
        pixels = math.prod(table.features["pixels"].shape) * len(table)
        require_memory(
            4 * pixels, f"a set of {len(table):,} glyphs", "use fewer, or a smaller --size"
        )
        self.table = table
        self.chars: list[str] = table.data.column("char").to_pylist()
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

    def rows(self, text: str) -> Rows:
        """The row of each character of `text`."""
        chars = characters_in(text, keep=self)
        if not chars:
            raise InputError("there is no character to draw: the text is empty")
        if missing := [char for char in chars if char not in self]:
            raise InputError(f"{describe(missing)}: not among the {len(self):,} glyphs")
        return torch.tensor([self._row[char] for char in chars])

    def distinct_rows(self, text: str) -> tuple[Rows, Rows]:
        """The rows of `text` with repeats left out, and each character's place among those."""
        rows = self.rows(text).tolist()
        once = list(dict.fromkeys(rows))
        return torch.tensor(once), torch.tensor([once.index(row) for row in rows])

    def showcase(self) -> str:
        """The character to picture when none is asked for: one that no model trains on."""
        held_out = (self.chars[row] for row in self.splits["test"].tolist())
        typeable = (char for char in held_out if characters_in(char) == [char])
        return SHOWCASE[0] if SHOWCASE[0] in self else next(typeable, self.chars[0])

    def extended(self, more: Dataset) -> "GlyphSet":
        """With characters that it lacks, as test glyphs, or as aliases if their bitmap is here."""
        own = pixels_of(self.table)
        extra = pixels_of(more)
        new = {bitmap.tobytes() for bitmap in extra}
        twins = {row for row, bitmap in enumerate(own) if bitmap.tobytes() in new}
        # Only the new glyphs and their twins are built again.
        bitmaps = {char: own[row] for char, row in self._row.items() if row in twins}
        bitmaps |= {char: extra[row] for char, row in rows_by_character(more).items()}
        changed = build_table(bitmaps, self._split_of())
        return GlyphSet(replace_rows(self.table, sorted(twins), changed))

    def randomised(self, random: torch.Generator) -> "GlyphSet":
        """The same characters with coin flips for pixels, which no model can compress."""
        ink = 255 * torch.randint(2, self.pixels.shape, generator=random, dtype=torch.uint8).numpy()
        bitmaps = {char: ink[row] for char, row in self._row.items()}
        return GlyphSet(build_table(bitmaps, self._split_of()))

    def _split_of(self) -> dict[str, str]:
        return dict(zip(self.chars, self.table.data.column("split").to_pylist(), strict=True))

    def nearest(self, pictures: Pictures, rival: Pictures | None = None) -> Rows:
        """The glyph of the whole set with the highest cosine, the mean glyph taken from both.

        It is -1 where `rival`, a picture from outside the set, is nearer still.
        """
        centred = self._centred(pictures)
        rows = torch.cat([(part @ self.directions.T).argmax(-1) for part in centred.split(256)])
        if rival is not None:
            outsider = normalize((rival - self.mean).view(1, -1))
            # Both by the same sum, so that a rival which is one of the glyphs ties with it.
            beaten = (centred * outsider).sum(-1) >= (centred * self.directions[rows]).sum(-1)
            rows[beaten] = -1
        return rows.view(pictures.shape[:-2])

    def is_nearest(self, pictures: Pictures, rows: Rows) -> Tensor:
        """`nearest(pictures) == rows`, but quicker: a picture drops out once it is beaten."""
        centred = self._centred(pictures)
        wanted = rows.flatten()
        own = (centred * self.directions[wanted]).sum(-1)
        standing = torch.arange(len(wanted))
        for number, rivals in enumerate(self.directions.split(RIVALS)):
            scores = centred[standing] @ rivals.T
            place = wanted[standing]
            here = place // RIVALS == number
            scores[here, place[here] % RIVALS] = -math.inf  # a glyph is not its own rival
            standing = standing[scores.amax(-1) < own[standing]]
        return torch.isin(torch.arange(len(wanted)), standing).view(rows.shape)

    def fingerprints(self, rows: Rows) -> list[str]:
        """For each row, a text that is the same for its bitmap in any set."""
        return [digest(glyph.tobytes()) for glyph in self.pixels[rows].numpy()]

    def _centred(self, pictures: Pictures) -> Tensor:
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
