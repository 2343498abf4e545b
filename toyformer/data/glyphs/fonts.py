"""Drawing characters from a font file, whatever its format."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from fontTools.pens.recordingPen import DecomposingRecordingPen
from fontTools.ttLib import TTCollection, TTFont
from PIL import Image, ImageDraw, ImageFont

from toyformer.data.glyphs.cell import Bitmap, NoGlyph, place
from toyformer.data.glyphs.characters import has_shape, is_private, named_characters
from toyformer.data.glyphs.ink import ink_of
from toyformer.errors import InputError, one_line
from toyformer.support import limits

UNIFONT = Path(__file__).parents[2] / "glyphs/font/unifont.otf"
"""Copies of demos/from_scratch.py find the font at this place in the package."""

# Unifont 15.0 draws a labelled box for these, which later versions of Unicode assigned.
_AFTER_UNIFONT = {
    *(0x088F, 0x0C5C, 0x0CDC, 0x1B4E, 0x1B4F, 0x1B7F, 0x1C89, 0x1C8A, 0x20C1, 0x2B96, 0xA7F1),
    *(*range(0x2427, 0x242A), *range(0x2FFC, 0x3000), 0x31E4, 0x31E5, 0x31EF),
    *(*range(0xA7CB, 0xA7D0), 0xA7D2, 0xA7D4, *range(0xA7DA, 0xA7DD)),
}
TALLEST_LINE = 1.2
"""Some fonts reserve far more height than their glyphs use; beyond this many ems it is ignored."""


class Font:
    """A font that draws each character into a square cell, always on the same baseline.

    Size and baseline come from the font's own metrics, so that a character's bitmap does not
    depend on which other characters are drawn with it.
    """

    def __init__(self, path: Path, data: bytes, size: int, face: int = 0) -> None:
        self.size = size
        try:
            self._open(path, _unzipped(data), face)
        except InputError:
            raise
        except Exception as error:  # a damaged table can raise anything in fontTools
            raise InputError(f"{path} is not a readable font: {one_line(error)}") from error
        self._missing_box: Bitmap | None = None
        if not self._is_bdf:
            with contextlib.suppress(NoGlyph):
                self._missing_box = self._draw("\U0010ffff")

    def _open(self, path: Path, data: bytes, face: int) -> None:
        faces = len(TTCollection(io.BytesIO(data), lazy=True)) if data[:4] == b"ttcf" else 1
        if face >= faces:
            raise InputError(f"--face {face} is past the last face of {path}, which is {faces - 1}")
        self._colour = False
        self._tables: Any = None
        # FreeType's stand-in for what a BDF font lacks may be one of its real glyphs.
        self._is_bdf = data.startswith(b"STARTFONT")
        self._covered: Collection[int]
        if self._is_bdf:
            _require_unicode(path, data, may_be_unstated=True)
            self._covered = {int(code) for code in re.findall(rb"^ENCODING +(\d+)", data, re.M)}
        elif data.startswith(b"\x01fcp"):
            _require_unicode(path, data, may_be_unstated=False)
            self._covered = range(0x10000)  # PCF: the missing-glyph box tells what it lacks
        else:
            tables = TTFont(io.BytesIO(data), fontNumber=face, lazy=True, recalcBBoxes=False)
            mapped = tables.getBestCmap() if "cmap" in tables else None
            if not mapped:
                raise InputError(f"the font {path} has no Unicode character map")
            self._covered = mapped.keys() - (_AFTER_UNIFONT if path == UNIFONT else set())
            self._tables = tables
            self._colour = any(table in tables for table in ("CBDT", "COLR", "sbix"))
            if tables.flavor:  # WOFF or WOFF2, which not every build of Pillow opens
                tables.flavor = None
                unpacked = io.BytesIO()
                tables.save(unpacked)
                data = unpacked.getvalue()
        self._choose_size(data, face)

    def _choose_size(self, data: bytes, face: int) -> None:
        def at(em: int) -> ImageFont.FreeTypeFont | None:
            try:
                # The basic layout gives the same pixels whether or not Raqm is installed.
                return ImageFont.FreeTypeFont(
                    io.BytesIO(data), em, face, layout_engine=ImageFont.Layout.BASIC
                )
            except OSError:
                return None

        if outline := at(1024):
            ascent, descent = outline.getmetrics()
            font = at(round(self.size / min(max((ascent + descent) / 1024, 1), TALLEST_LINE)))
        else:  # bitmaps, which open at their own sizes only
            nearest = sorted(range(1, 257), key=lambda em: abs(em - self.size))
            font = next(filter(None, map(at, nearest)), None)
            ascent, descent = font.getmetrics() if font else (0, 0)
        if font is None:
            raise ValueError("it opens at no size")
        if ascent + descent <= 0:
            ascent = round(0.8 * font.size)
            descent = round(0.2 * font.size)
        self._font = font
        self._scale = 1.0 if outline else self.size / (ascent + descent)
        self._baseline = round(self.size * ascent / (ascent + descent))

    @property
    def characters(self) -> list[str]:
        """All that have a shape and, in an icon font, which has little else, the private ones."""
        private = list(filter(is_private, map(chr, self._covered))) if self._tables else []
        icons = private if 2 * len(private) > len(self._covered) else []
        return [*named_characters("all"), *icons]

    def draw(self, char: str) -> Bitmap:
        """The character's bitmap. Raises `NoGlyph` rather than return a box or a blank."""
        if not (has_shape(char) or is_private(char)):
            raise NoGlyph("not a letter, number, punctuation mark or symbol")
        if ord(char) not in self._covered:
            raise NoGlyph("not in the font")
        bitmap = self._draw(char)
        if self._is_missing_box(char, bitmap):
            raise NoGlyph("not in the font")
        return bitmap

    def _is_missing_box(self, char: str, bitmap: Bitmap) -> bool:
        """Some fonts map characters to copies of the box, which hinting may draw a little apart."""
        if self._missing_box is None:
            return False
        difference = np.abs(bitmap.astype(np.int16) - self._missing_box).sum()
        if not difference or self._tables is None or difference > self._missing_box.sum() / 2:
            return not difference
        outlines = []
        with contextlib.suppress(Exception):  # a font of bitmaps, or a damaged glyph, has none
            glyphs = self._tables.getGlyphSet()
            for name in (self._tables.getBestCmap()[ord(char)], self._tables.getGlyphName(0)):
                pen = DecomposingRecordingPen(glyphs)
                glyphs[name].draw(pen)
                outlines.append(pen.value)
        return len(outlines) == 2 and outlines[0] == outlines[1]

    def _draw(self, char: str) -> Bitmap:
        try:
            left, top, right, bottom = map(int, self._font.getbbox(char, anchor="ls"))
            canvas = Image.new(
                "RGBA" if self._colour else "L", (right - left + 2, bottom - top + 2)
            )
            ImageDraw.Draw(canvas).text(
                (1 - left, 1 - top),
                char,
                "black" if self._colour else 255,
                self._font,
                anchor="ls",
                embedded_color=self._colour,
            )
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise NoGlyph("cannot be drawn") from error
        ink = ink_of(canvas) if self._colour else canvas
        scale = self._scale
        return place(ink, (left - 1) * scale, self._baseline + (top - 1) * scale, scale, self.size)


def _require_unicode(path: Path, data: bytes, may_be_unstated: bool) -> None:
    """A BDF or PCF font numbers its glyphs in the encoding that two of its properties name."""
    stated = [
        re.search(rb'CHARSET_%b[\0 \t]+"?([^\0"\r\n]*)' % name, data)
        for name in (b"REGISTRY", b"ENCODING")
    ]
    encoding = b"-".join(found[1].strip() for found in stated if found).decode("latin-1")
    if may_be_unstated and not encoding:
        return
    # Latin-1 and ASCII number their characters as Unicode does.
    if not re.fullmatch(r"ISO10646.*|ISO8859-1|ISO646\.1991-IRV", encoding, re.IGNORECASE):
        raise InputError(
            f"the font {path} is in {f'the encoding {encoding}' if encoding else 'no encoding'}: "
            "use its Unicode (ISO10646) version"
        )


def _unzipped(data: bytes) -> bytes:
    """FreeType reads .gz itself, but some fifty times slower."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    with gzip.open(io.BytesIO(data)) as file:
        data = file.read(limits.MAX_FONT_BYTES + 1)
    if len(data) > limits.MAX_FONT_BYTES:
        raise zlib.error(f"it unpacks to more than {limits.MAX_FONT_BYTES // limits.MEGABYTE} MB")
    return data
