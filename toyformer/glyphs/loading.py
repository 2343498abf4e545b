"""From a user's choice of font and characters to a glyph table."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from datasets import Dataset

from toyformer.errors import InputError, suggestion
from toyformer.glyphs import characters
from toyformer.glyphs.cache import cached
from toyformer.glyphs.cell import NoGlyph
from toyformer.glyphs.fonts import UNIFONT, Font
from toyformer.glyphs.glyph_set import GlyphSet
from toyformer.glyphs.lists import read_list
from toyformer.glyphs.pictures import PictureFolder, SavedGlyphs
from toyformer.glyphs.table import FILE_NAME, LeftOut, build_table, read_table
from toyformer.settings import GlyphSource, validated
from toyformer.support import limits
from toyformer.support.console import say
from toyformer.support.files import digest, read_bytes

DEFAULT_SIZE = 16
_NOTHING_DRAWN = "none of the characters can be drawn: "

# A set's latest extension and its request: the app asks for one word on every move of a slider.
_latest: WeakKeyDictionary[GlyphSet, tuple[object, GlyphSet]] = WeakKeyDictionary()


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
    if not missing:
        return glyphs
    request = (missing, source.font, source.face)
    answered, extended = _latest.get(glyphs, (None, glyphs))
    if answered != request:
        wanted = source.model_copy(update={"text": "".join(missing), "size": glyphs.size})
        try:
            table, left_out = _load(wanted, missing)
        except InputError as error:  # only the missing ones were tried: the rest can be drawn
            raise InputError(str(error).removeprefix(_NOTHING_DRAWN)) from None
        if left_out:
            raise InputError(_explain(left_out, source))
        extended = glyphs.extended(table)
        _latest[glyphs] = request, extended
    return extended


def load_table(source: GlyphSource, quiet: bool = False) -> tuple[Dataset, LeftOut]:
    """The table, and what was left out of it. Listed characters that are get a warning."""
    table, left_out = _load(source, _listed_characters(source, quiet))
    if left_out and (source.text is not None or source.charset not in characters.CHARSETS):
        by_default = source.text is None and source.charset is None
        if not by_default or "cannot be drawn" in left_out:
            warnings.warn(f"left out: {_explain(left_out, source)}", stacklevel=3)
    return table, left_out


def _load(source: GlyphSource, listed: list[str]) -> tuple[Dataset, LeftOut]:
    path = Path(source.font).expanduser() if source.font is not None else UNIFONT
    if (path / FILE_NAME).is_file():
        path = path / FILE_NAME
    if path.is_dir() or path.suffix == ".parquet":
        return _from_bitmaps(path, listed, source)

    # Read by us, because Pillow would fall back on a system font of the same file name.
    data = read_bytes(path, "font", limits.MAX_FONT_BYTES)
    charset = source.charset or "han"
    size = source.size or DEFAULT_SIZE

    def render() -> tuple[Dataset, LeftOut]:
        font = Font(path, data, size, source.face)
        icons = font.icons() if charset == "all" else []
        return _render(font, listed or [*characters.named_characters(charset), *icons], source)

    return cached(f"{digest(data)} {source.face} {size} {listed or charset!a}", render)


def _listed_characters(source: GlyphSource, quiet: bool) -> list[str]:
    """The characters of `text` or of a file; none where the charset has a name."""
    if source.text is not None:
        if typed := characters.characters_in(source.text):
            return sorted(set(typed))
        raise InputError("--text holds no characters")
    if source.charset is None or source.charset in characters.CHARSETS:
        return []
    path = Path(source.charset).expanduser()
    if not path.exists():
        raise InputError(
            f"unknown charset {source.charset!r}{suggestion(source.charset, characters.CHARSETS)}: "
            f"give one of {', '.join(characters.CHARSETS)}, or a file of characters"
        )
    listed = read_list(path, source.encoding)
    if not listed.chars:
        raise InputError(f"{source.charset} holds no characters")
    if not quiet:
        say(f"Read {source.charset}: {listed}.")
    return listed.chars


def _from_bitmaps(path: Path, listed: list[str], source: GlyphSource) -> tuple[Dataset, LeftOut]:
    drawer: PictureFolder | SavedGlyphs
    everything = not listed and source.charset in (None, "all")
    if path.is_dir():
        drawer = PictureFolder(path, source.size or DEFAULT_SIZE)
    else:
        table, _ = read_table(path)
        if everything and source.size in (None, table.features["pixels"].shape[0]):
            return table, {}
        drawer = SavedGlyphs(table, source.size)
    if everything:
        return _render(drawer, drawer.characters, source)
    return _render(drawer, listed or characters.named_characters(str(source.charset)), source)


def _render(
    drawer: Font | PictureFolder | SavedGlyphs, wanted: Iterable[str], source: GlyphSource
) -> tuple[Dataset, LeftOut]:
    bitmaps = {}
    left_out: LeftOut = {}
    for char in wanted:
        try:
            bitmaps[char] = drawer.draw(char)
        except NoGlyph as reason:
            left_out.setdefault(str(reason), []).append(ord(char))
    if not bitmaps:
        hint = "" if source.text or source.charset else "; choose others with --charset or --text"
        raise InputError(f"{_NOTHING_DRAWN}{_explain(left_out, source)}{hint}")
    return build_table(bitmaps), left_out


def _explain(left_out: LeftOut, source: GlyphSource) -> str:
    parts = [f"{characters.describe(map(chr, codes))}: {why}" for why, codes in left_out.items()]
    return f"{'; '.join(parts)} ({source.font or 'the bundled Unifont'})"
