"""From a user's choice of font and characters to a glyph table."""

import functools
import warnings
from collections.abc import Iterable
from pathlib import Path

from datasets import Dataset

from toyformer.config import GlyphSource, validated
from toyformer.data.glyphs import characters
from toyformer.data.glyphs.cache import cached
from toyformer.data.glyphs.cell import Bitmap, NoGlyph
from toyformer.data.glyphs.characters import named_characters
from toyformer.data.glyphs.fonts import UNIFONT, Font
from toyformer.data.glyphs.glyph_set import GlyphSet
from toyformer.data.glyphs.lists import read_list
from toyformer.data.glyphs.pictures import PictureFolder, SavedGlyphs
from toyformer.data.glyphs.table import FILE_NAME, LeftOut, Rendered, build_table, read_table
from toyformer.errors import InputError, unknown
from toyformer.support import limits
from toyformer.support.console import say
from toyformer.support.files import digest, read_bytes

DEFAULT_SIZE = 16

Drawer = Font | PictureFolder | SavedGlyphs


def load_glyphs(
    charset: str | Path | None = None,
    *,
    text: str | None = None,
    font: str | Path | None = None,
    size: int | None = None,
    encoding: str | None = None,
    face: int = 0,
) -> Dataset:
    """A row for each distinct bitmap: `char`, `codepoint`, `aliases`, `split` and `pixels`.

    By default these are the Han characters at 16 pixels. Where `font` is a saved table or a
    folder of pictures, the default is all that it holds.

    >>> table = load_glyphs(text="AΑА")  # Latin, Greek and Cyrillic share a bitmap
    >>> len(table), table[0]["aliases"]
    (1, ['Α', 'А'])
    """
    given = {"charset": charset, "text": text, "font": font, "size": size, "encoding": encoding}
    return load_table(validated(GlyphSource, given | {"face": face}), quiet=True)[0]


def load_glyph_set(source: GlyphSource, also: str | None = None) -> GlyphSet:
    """The glyphs as tensors, with those of `also` even if the charset lacks them."""
    return including(GlyphSet(load_table(source)[0]), also or "", source)


def including(glyphs: GlyphSet, text: str, source: GlyphSource) -> GlyphSet:
    """Add what `glyphs` lacks of `text`. A character that cannot be drawn is an error."""
    missing = sorted({c for c in characters.characters_in(text, keep=glyphs) if c not in glyphs})
    return _extended(glyphs, "".join(missing), source.font, source.face) if missing else glyphs


@functools.lru_cache(1)  # the app asks for the same word at every move of a slider
def _extended(glyphs: GlyphSet, missing: str, font: str | None, face: int) -> GlyphSet:
    bitmaps, left_out = _draw(_drawer(_path_of(font), glyphs.size, face), missing)
    if left_out:
        raise InputError(_explain(left_out, font))
    return glyphs.extended(bitmaps)


def load_table(source: GlyphSource, quiet: bool = False) -> Rendered:
    """The table, and what was left out of it. Listed characters that are get a warning."""
    table, left_out = _load(source, _listed_characters(source, quiet))
    if left_out and (source.text is not None or source.charset not in characters.CHARSETS):
        by_default = source.text is None and source.charset is None
        if not by_default or "cannot be drawn" in left_out:
            warnings.warn(f"left out: {_explain(left_out, source.font)}", stacklevel=3)
    return table, left_out


def _load(source: GlyphSource, listed: list[str]) -> Rendered:
    path = _path_of(source.font)
    is_font = not (path.is_dir() or path.suffix == ".parquet")
    charset = source.charset or ("han" if is_font else "all")

    def render() -> Rendered:
        drawer = _drawer(path, source.size, source.face)
        wanted = listed or (drawer.characters if charset == "all" else named_characters(charset))
        bitmaps, left_out = _draw(drawer, wanted)
        if not bitmaps:
            why = _explain(left_out, source.font)
            if not (source.text or source.charset):
                why += "; choose others with --charset or --text"
            raise InputError(f"none of the characters can be drawn: {why}")
        return build_table(bitmaps), left_out

    if is_font:
        font = f"{digest(_font_file(path))} {source.face} {source.size or DEFAULT_SIZE}"
        return cached(f"{font} {listed or charset!a}", render)
    if not path.is_dir() and not listed and charset == "all":
        table, _ = read_table(path)
        if source.size in (None, table.features["pixels"].shape[0]):
            return table, {}
    return render()


def _path_of(font: str | None) -> Path:
    path = UNIFONT if font is None else Path(font).expanduser()
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def _font_file(path: Path) -> bytes:
    """Read by us, because Pillow would fall back on a system font of the same file name."""
    return read_bytes(path, "font", limits.MAX_FONT_BYTES)


def _drawer(path: Path, size: int | None, face: int) -> Drawer:
    if path.is_dir():
        return PictureFolder(path, size or DEFAULT_SIZE)
    if path.suffix == ".parquet":
        return SavedGlyphs(read_table(path)[0], size)
    return Font(path, _font_file(path), size or DEFAULT_SIZE, face)


def _listed_characters(source: GlyphSource, quiet: bool) -> list[str]:
    """The characters of `text` or of a file; none where the charset has a name."""
    if source.text is not None:
        if typed := characters.characters_in(source.text):
            return sorted(set(typed))
        raise InputError("--text holds no characters")
    charset = source.charset
    if charset is None or charset in characters.CHARSETS:
        return []
    path = Path(charset).expanduser()
    if not path.exists():
        raise unknown("charset", charset, characters.CHARSETS, ", or give a file")
    listed = read_list(path, source.encoding)
    if not listed.chars:
        raise InputError(f"{charset} holds no characters")
    if not quiet:
        say(f"Read {charset}: {listed}.")
    return listed.chars


def _draw(drawer: Drawer, wanted: Iterable[str]) -> tuple[dict[str, Bitmap], LeftOut]:
    bitmaps = {}
    left_out: LeftOut = {}
    for char in wanted:
        try:
            bitmaps[char] = drawer.draw(char)
        except NoGlyph as reason:
            left_out.setdefault(str(reason), []).append(ord(char))
    return bitmaps, left_out


def _explain(left_out: LeftOut, font: str | None) -> str:
    parts = [f"{characters.describe(map(chr, codes))}: {why}" for why, codes in left_out.items()]
    return f"{'; '.join(parts)} ({font or 'the bundled Unifont'})"
