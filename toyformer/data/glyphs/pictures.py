"""A folder of pictures, or a saved glyph table, in the place of a font."""

import glob
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from datasets import Dataset
from PIL import Image

from toyformer.data.glyphs.cell import Bitmap, NoGlyph, fit
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.code_points import code_points
from toyformer.data.glyphs.ink import ink_of, upright
from toyformer.data.glyphs.table import pixels_of, rows_by_character
from toyformer.errors import InputError

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pbm", ".pgm"}
PRIVATE_USE = 0xF0000
MOST_PICTURES = sys.maxunicode + 1 - PRIVATE_USE


def picture_files(table: Dataset) -> Iterator[tuple[str, bytes]]:
    """A PNG for each glyph, named by code point: `/` is no name, and `A` and `a` may be one."""
    for codepoint, bitmap in zip(table["codepoint"][:], pixels_of(table), strict=True):
        # Ink on nothing: on paper, a glyph that fills its cell's edge would pass for the paper.
        picture = Image.merge("LA", [Image.new("L", bitmap.shape), Image.fromarray(bitmap)])
        file = io.BytesIO()
        picture.save(file, "PNG")
        yield f"pictures/U+{codepoint:04X}.png", file.getvalue()


class PictureFolder:
    """`記.png` and `U+8A18.png` are that character. Other names get private-use code points."""

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self.characters: dict[str, Path] = {}
        paths = self.files(folder)
        for number, (path, name) in enumerate(zip(paths, _names(paths), strict=True)):
            char = name or chr(PRIVATE_USE + number)
            if char in self.characters:
                raise InputError(
                    f"{self.characters[char]} and {path} are pictures of one character"
                )
            self.characters[char] = path

    @staticmethod
    def files(folder: Path) -> list[Path]:
        """The pictures in a folder and then those below it, without any that are hidden."""
        # Unlike `Path.rglob`, this follows links to folders and passes over hidden names.
        below = map(Path, glob.iglob("**", root_dir=folder, recursive=True))  # noqa: PTH207
        found = [p for p in below if p.suffix.lower() in SUFFIXES and not (folder / p).is_dir()]
        if not found:
            raise InputError(f"the folder {folder} holds neither pictures nor a glyph table")
        if len(found) > MOST_PICTURES:
            raise InputError(f"the folder {folder} holds more than {MOST_PICTURES:,} pictures")
        width = 20 if all(path.stem.isdecimal() for path in found) else 0  # 2 comes before 10
        found.sort(key=lambda p: (p.parent.parts, p.stem.zfill(width) + p.suffix))
        return [folder / path for path in found]

    def draw(self, char: str) -> Bitmap:
        """The character's picture, fitted to the cell."""
        if char not in self.characters:
            raise NoGlyph("not in the folder")
        try:
            with Image.open(self.characters[char]) as picture:
                return fit(ink_of(upright(picture)), self.size)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise NoGlyph("cannot be drawn") from error


def _names(paths: list[Path]) -> list[str | None]:
    """The character that each file is named for. A name that only counts the files is none."""
    counted = {path.parent for path in paths if len(path.stem) > 1 and path.stem.isdecimal()}
    names = [None if p.parent in counted and p.stem.isdecimal() else _name(p) for p in paths]
    # cats/1.png and dogs/1.png are not two pictures of the digit 1, and nor is cats/2.png one of 2.
    places = {(name, path.parent) for name, path in zip(names, paths, strict=True) if name}
    uses = Counter(name for name, _ in places)
    classes = {folder for name, folder in places if uses[name] > 1}
    return [None if p.parent in classes else name for name, p in zip(names, paths, strict=True)]


def _name(path: Path) -> str | None:
    if code := re.fullmatch(r"(?:U\+|uni)([0-9A-F]{4,6})", path.stem, re.IGNORECASE):
        return chr(code_points(f"U+{code[1]}")[0])
    named = characters_in(path.stem)
    return named[0] if len(named) == 1 else None


class SavedGlyphs:
    """Some of a saved table's glyphs, or all of them at another size."""

    def __init__(self, table: Dataset, size: int | None) -> None:
        self._pixels = pixels_of(table)
        self.size: int = size or self._pixels.shape[-1]
        self.characters = rows_by_character(table)

    def draw(self, char: str) -> Bitmap:
        """The character's saved bitmap."""
        if char not in self.characters:
            raise NoGlyph("not in the table")
        return fit(Image.fromarray(self._pixels[self.characters[char]]), self.size)
