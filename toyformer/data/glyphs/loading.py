"""Loading the glyph table for a user's choice of font and characters."""

import functools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from datasets import Dataset

from toyformer.config import GlyphSource, validate_settings
from toyformer.data.glyphs import characters
from toyformer.data.glyphs.cache import load_or_render
from toyformer.data.glyphs.cell import Bitmap, NoGlyphError
from toyformer.data.glyphs.characters import charset_characters
from toyformer.data.glyphs.fonts import UNIFONT, Font
from toyformer.data.glyphs.glyph_set import GlyphSet
from toyformer.data.glyphs.lists import read_character_list
from toyformer.data.glyphs.pictures import PictureFolder, SavedGlyphs
from toyformer.data.glyphs.table import FILE_NAME, LoadedTable, build_table, read_table
from toyformer.errors import InputError, unknown_name_error
from toyformer.support import limits
from toyformer.support.console import say
from toyformer.support.files import digest, read_bytes

DEFAULT_SIZE = 16


class GlyphRenderer(Protocol):
    """A source of bitmaps: a font, a folder of pictures or a saved glyph table."""

    @property
    def characters(self) -> Iterable[str]:
        """Return the characters that the charset "all" stands for."""

    def draw(self, char: str) -> Bitmap:
        """Return the character's bitmap, or raise `NoGlyphError`."""


def load_glyphs(
    charset: str | Path | None = None,
    *,
    text: str | None = None,
    font: str | Path | None = None,
    size: int | None = None,
    encoding: str | None = None,
    face: int = 0,
) -> Dataset:
    """Return a table with a row for each distinct bitmap.

    Its columns are `char`, `codepoint`, `aliases`, `split` and `pixels`.

    By default it holds the Han characters at 16 pixels. Where `font` is a saved table or a
    folder of pictures, the default is all that it holds.

    >>> table = load_glyphs(text="AΑА")  # Latin, Greek and Cyrillic share a bitmap
    >>> len(table), table[0]["aliases"]
    (1, ['Α', 'А'])
    """
    options = {"charset": charset, "text": text, "font": font, "size": size, "encoding": encoding}
    return load_table(validate_settings(GlyphSource, options | {"face": face}), quiet=True).table


def load_glyph_set(source: GlyphSource, also: str | None = None) -> GlyphSet:
    """Load the glyphs as tensors, adding the characters of `also` if the charset lacks them."""
    return with_extra_glyphs(GlyphSet(load_table(source).table), also or "", source)


def with_extra_glyphs(glyphs: GlyphSet, text: str, source: GlyphSource) -> GlyphSet:
    """Return `glyphs` plus any characters of `text` that it lacks, which must all be drawable."""
    missing = sorted({c for c in characters.characters_in(text, keep=glyphs) if c not in glyphs})
    return (
        _add_missing_glyphs(glyphs, "".join(missing), source.font, source.face)
        if missing
        else glyphs
    )


@functools.lru_cache(1)  # The app asks for the same word whenever a slider moves.
def _add_missing_glyphs(glyphs: GlyphSet, missing: str, font: str | None, face: int) -> GlyphSet:
    bitmaps, left_out = _draw_characters(
        _open_renderer(_resolve_font_path(font), glyphs.size, face), missing
    )
    if left_out:
        raise InputError(_describe_left_out(left_out, font) + _font_hint(left_out))
    return glyphs.with_bitmaps(bitmaps)


def load_table(source: GlyphSource, quiet: bool = False) -> LoadedTable:
    """Load the table and what was left out of it, and warn if listed characters were left out."""
    table, left_out = _read_or_render(source, _listed_characters(source, quiet))
    if left_out and (source.text is not None or source.charset not in characters.CHARSETS):
        by_default = source.text is None and source.charset is None
        if not by_default or "cannot be drawn" in left_out:
            warnings.warn(f"left out: {_describe_left_out(left_out, source.font)}", stacklevel=3)
    return LoadedTable(table, left_out)


def _read_or_render(source: GlyphSource, listed: list[str]) -> LoadedTable:
    path = _resolve_font_path(source.font)
    is_font = not (path.is_dir() or path.suffix == ".parquet")
    charset = source.charset or ("han" if is_font else "all")

    def render() -> LoadedTable:
        renderer = _open_renderer(path, source.size, source.face)
        chars = listed or (renderer.characters if charset == "all" else charset_characters(charset))
        bitmaps, left_out = _draw_characters(renderer, chars)
        if not bitmaps:
            reason = _describe_left_out(left_out, source.font)
            if not (source.text or source.charset):
                reason += "; choose others with --charset or --text"
            reason += _font_hint(left_out)
            raise InputError(f"none of the characters can be drawn: {reason}")
        return LoadedTable(build_table(bitmaps), left_out)

    if is_font:
        font = f"{digest(_read_font_bytes(path))} {source.face} {source.size or DEFAULT_SIZE}"
        return load_or_render(f"{font} {listed or charset!a}", render)
    if not path.is_dir() and not listed and charset == "all":
        table = read_table(path).table
        if source.size in (None, table.features["pixels"].shape[0]):
            return LoadedTable(table, {})
    return render()


def _resolve_font_path(font: str | None) -> Path:
    path = UNIFONT if font is None else Path(font).expanduser()
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def _read_font_bytes(path: Path) -> bytes:
    """Read the file here, because Pillow would fall back on a system font of the same name."""
    return read_bytes(path, "font", limits.MAX_FONT_BYTES)


def _open_renderer(path: Path, size: int | None, face: int) -> GlyphRenderer:
    if path.is_dir():
        return PictureFolder(path, size or DEFAULT_SIZE)
    if path.suffix == ".parquet":
        return SavedGlyphs(read_table(path).table, size)
    return Font(path, _read_font_bytes(path), size or DEFAULT_SIZE, face)


def _listed_characters(source: GlyphSource, quiet: bool) -> list[str]:
    """Return the characters of `text` or of a charset file, or none for a named charset."""
    if source.text is not None:
        if typed := characters.characters_in(source.text):
            return sorted(set(typed))
        raise InputError("--text holds no characters")
    charset = source.charset
    if charset is None or charset in characters.CHARSETS:
        return []
    path = Path(charset).expanduser()
    if not path.exists():
        raise unknown_name_error("charset", charset, characters.CHARSETS, ", or give a file")
    listed = read_character_list(path, source.encoding)
    if not listed.chars:
        raise InputError(f"{charset} holds no characters")
    if not quiet:
        say(f"Read {charset}: {listed}.")
    return listed.chars


def _draw_characters(
    renderer: GlyphRenderer, chars: Iterable[str]
) -> tuple[dict[str, Bitmap], dict[str, list[int]]]:
    bitmaps = {}
    left_out: dict[str, list[int]] = {}
    for char in chars:
        try:
            bitmaps[char] = renderer.draw(char)
        except NoGlyphError as reason:
            left_out.setdefault(str(reason), []).append(ord(char))
    return bitmaps, left_out


def _describe_left_out(left_out: dict[str, list[int]], font: str | None) -> str:
    parts = [
        f"{characters.describe_characters(map(chr, codes))}: {reason}"
        for reason, codes in left_out.items()
    ]
    return f"{'; '.join(parts)} ({font or 'the bundled Unifont'})"


def _font_hint(left_out: dict[str, list[int]]) -> str:
    if "not in the font" not in left_out:
        return ""
    return (
        ". Choose another font with --font; a trained model keeps the font that it was trained on"
    )
