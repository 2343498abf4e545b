"""Using a folder of pictures, or a saved glyph table, in place of a font."""

import glob
import io
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from datasets import Dataset
from PIL import Image

from toyformer.data.glyphs.cell import Bitmap, NoGlyphError, fit_to_cell
from toyformer.data.glyphs.characters import characters_in
from toyformer.data.glyphs.code_points import code_points
from toyformer.data.glyphs.ink import extract_ink, normalise_picture
from toyformer.data.glyphs.table import pixels_of, rows_by_character
from toyformer.errors import InputError

PICTURE_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".webp",
    ".tif",
    ".tiff",
    ".pbm",
    ".pgm",
}
PRIVATE_USE = 0xF0000
MAX_PICTURES = sys.maxunicode + 1 - PRIVATE_USE


def picture_files(table: Dataset) -> Iterator[tuple[str, bytes]]:
    """Yield a file name and PNG data for each glyph.

    Files are named by code point, because `/` is not a legal name and some file systems treat `A`
    and `a` as the same one.
    """
    for codepoint, bitmap in zip(table["codepoint"][:], pixels_of(table), strict=True):
        # The background is transparent, or ink along the cell's border would be read as paper.
        picture = Image.merge("LA", [Image.new("L", bitmap.shape), Image.fromarray(bitmap)])
        file = io.BytesIO()
        picture.save(file, "PNG")
        yield f"pictures/U+{codepoint:04X}.png", file.getvalue()


class PictureFolder:
    """A folder with one picture for each glyph.

    `記.png` and `U+8A18.png` both stand for 記. Other names get private-use code points.
    """

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self.characters: dict[str, Path] = {}
        paths = self.files(folder)
        for number, (path, name) in enumerate(
            zip(paths, _characters_for_files(paths), strict=True)
        ):
            char = name or chr(PRIVATE_USE + number)
            if char in self.characters:
                raise InputError(
                    f"{self.characters[char]} and {path} are pictures of one character"
                )
            self.characters[char] = path

    @staticmethod
    def files(folder: Path) -> list[Path]:
        """Return the pictures in a folder and then in its subfolders, skipping hidden ones."""
        # Unlike `Path.rglob`, this follows links to folders and passes over hidden names.
        entries = map(Path, glob.iglob("**", root_dir=folder, recursive=True))  # noqa: PTH207
        pictures = [
            p for p in entries if p.suffix.lower() in PICTURE_SUFFIXES and not (folder / p).is_dir()
        ]
        if not pictures:
            raise InputError(f"the folder {folder} holds neither pictures nor a glyph table")
        if len(pictures) > MAX_PICTURES:
            raise InputError(f"the folder {folder} holds more than {MAX_PICTURES:,} pictures")
        # Numbered files are padded with zeros, so that 2 sorts before 10.
        width = 20 if all(path.stem.isdecimal() for path in pictures) else 0
        pictures.sort(key=lambda p: (p.parent.parts, p.stem.zfill(width) + p.suffix))
        return [folder / path for path in pictures]

    def draw(self, char: str) -> Bitmap:
        """Return the character's picture, scaled to fit the cell."""
        if char not in self.characters:
            raise NoGlyphError("not in the folder")
        try:
            with Image.open(self.characters[char]) as picture:
                return fit_to_cell(extract_ink(normalise_picture(picture)), self.size)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise NoGlyphError("cannot be drawn") from error


def _characters_for_files(paths: list[Path]) -> list[str | None]:
    """Return the character that each file is named after, or None if it is merely numbered."""
    numbered_folders = {
        path.parent for path in paths if len(path.stem) > 1 and path.stem.isdecimal()
    }
    names = [
        None if p.parent in numbered_folders and p.stem.isdecimal() else _character_for_file(p)
        for p in paths
    ]
    # cats/1.png and dogs/1.png are not two pictures of the digit 1, and nor is cats/2.png one of 2.
    name_folder_pairs = {
        (name, path.parent) for name, path in zip(names, paths, strict=True) if name
    }
    folders_per_name = Counter(name for name, _ in name_folder_pairs)
    class_folders = {folder for name, folder in name_folder_pairs if folders_per_name[name] > 1}
    return [
        None if p.parent in class_folders else name for name, p in zip(names, paths, strict=True)
    ]


def _character_for_file(path: Path) -> str | None:
    if code := re.fullmatch(r"(?:U\+|uni)([0-9A-F]{4,6})", path.stem, re.IGNORECASE):
        return chr(code_points(f"U+{code[1]}")[0])
    chars = characters_in(path.stem)
    return chars[0] if len(chars) == 1 else None


class SavedGlyphs:
    """A saved glyph table, from which to draw a subset of the glyphs or to resize them."""

    def __init__(self, table: Dataset, size: int | None) -> None:
        self._pixels = pixels_of(table)
        self.size: int = size or self._pixels.shape[-1]
        self.characters = rows_by_character(table)

    def draw(self, char: str) -> Bitmap:
        """Return the character's saved bitmap, scaled to fit the cell."""
        if char not in self.characters:
            raise NoGlyphError("not in the table")
        return fit_to_cell(Image.fromarray(self._pixels[self.characters[char]]), self.size)
