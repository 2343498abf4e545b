"""A folder of pictures, or a saved glyph table, in the place of a font."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from datasets import Dataset
from PIL import Image, ImageOps

from toyformer.errors import InputError
from toyformer.glyphs.cell import Bitmap, NoGlyph, fit, ink_of
from toyformer.glyphs.characters import characters_in
from toyformer.glyphs.table import pixels_of

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pbm", ".pgm"}
PRIVATE_USE = 0xF0000


def picture_files(table: Dataset) -> Iterator[tuple[str, bytes]]:
    """A PNG for each glyph, named by code point: `/` is no name, and `A` and `a` may be one."""
    for codepoint, bitmap in zip(table["codepoint"][:], pixels_of(table), strict=True):
        # Ink on nothing: on paper, a glyph that fills its cell's edge would pass for the paper.
        picture = Image.merge("LA", [Image.new("L", bitmap.shape), Image.fromarray(bitmap)])
        file = io.BytesIO()
        picture.save(file, "PNG")
        yield f"U+{codepoint:04X}.png", file.getvalue()


class PictureFolder:
    """`記.png` and `U+8A18.png` are that character. Other names get private-use code points."""

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self._files: dict[str, Path] = {}
        for number, path in enumerate(self.files(folder)):
            code = re.fullmatch(r"(?:U\+|uni)(10[0-9A-F]{4}|[0-9A-F]{4,5})", path.stem, re.I)
            named = [chr(int(code[1], 16))] if code else characters_in(path.stem)
            char = named[0] if len(named) == 1 else chr(PRIVATE_USE + number)
            if char in self._files:
                raise InputError(f"{self._files[char]} and {path} are pictures of one character")
            self._files[char] = path
        self.characters = list(self._files)

    @staticmethod
    def files(folder: Path) -> list[Path]:
        """The pictures in a folder, without the hidden files that macOS puts beside them."""
        found = [p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != "."]
        if not found:
            raise InputError(f"the folder {folder} holds neither pictures nor a glyph table")
        return sorted(found)

    def draw(self, char: str) -> Bitmap:
        """The character's picture, fitted to the cell."""
        if char not in self._files:
            raise NoGlyph("not in the folder")
        try:
            with Image.open(self._files[char]) as picture:
                picture.thumbnail((1024, 1024))
                return fit(ink_of(ImageOps.exif_transpose(picture)), self.size)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise NoGlyph("cannot be drawn") from error


class SavedGlyphs:
    """Some of a saved table's glyphs, or all of them at another size."""

    def __init__(self, table: Dataset, size: int | None) -> None:
        self._pixels = pixels_of(table)
        self.size: int = size or self._pixels.shape[-1]
        names = zip(table["char"][:], table["aliases"][:], strict=True)
        self._rows = {c: row for row, (char, others) in enumerate(names) for c in (char, *others)}
        self.characters = list(self._rows)

    def draw(self, char: str) -> Bitmap:
        """The character's saved bitmap."""
        if char not in self._rows:
            raise NoGlyph("not in the table")
        return fit(Image.fromarray(self._pixels[self._rows[char]]), self.size)
