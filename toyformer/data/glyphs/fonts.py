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

from toyformer.data.glyphs.cell import Bitmap, NoGlyphError, place_in_cell
from toyformer.data.glyphs.characters import charset_characters, has_shape, is_private_use
from toyformer.data.glyphs.ink import extract_ink
from toyformer.errors import InputError, one_line_message
from toyformer.support import limits

UNIFONT = Path(__file__).parents[2] / "glyphs/font/unifont.otf"
"""Copies of demos/from_scratch.py find the font at this place in the package."""

# Unifont 15.0 draws a labelled box for these, which later versions of Unicode assigned.
_MISSING_FROM_UNIFONT = {
    *(0x088F, 0x0C5C, 0x0CDC, 0x1B4E, 0x1B4F, 0x1B7F, 0x1C89, 0x1C8A, 0x20C1, 0x2B96, 0xA7F1),
    *(*range(0x2427, 0x242A), *range(0x2FFC, 0x3000), 0x31E4, 0x31E5, 0x31EF),
    *(*range(0xA7CB, 0xA7D0), 0xA7D2, 0xA7D4, *range(0xA7DA, 0xA7DD)),
}
MAX_LINE_HEIGHT = 1.2
"""Line height is capped at this many ems, since some fonts reserve far more than they use."""


class Font:
    """A font that draws each character into a square cell, always on the same baseline.

    Size and baseline come from the font's own metrics, so that a character's bitmap does not
    depend on which other characters are drawn with it.
    """

    def __init__(self, path: Path, data: bytes, size: int, face: int = 0) -> None:
        self.size = size
        try:
            self._open(path, _decompress(data), face)
        except InputError:
            raise
        except Exception as error:  # fontTools can raise anything for a damaged table.
            raise InputError(f"{path} is not a readable font: {one_line_message(error)}") from error
        self._missing_box: Bitmap | None = None
        if not self._is_bdf:
            with contextlib.suppress(NoGlyphError):
                self._missing_box = self._rasterise("\U0010ffff")

    def _open(self, path: Path, data: bytes, face: int) -> None:
        faces = len(TTCollection(io.BytesIO(data), lazy=True)) if data[:4] == b"ttcf" else 1
        if face >= faces:
            raise InputError(f"--face {face} is past the last face of {path}, which is {faces - 1}")
        self._has_colour = False
        self._tables: Any = None
        # FreeType's stand-in for what a BDF font lacks may be one of its real glyphs.
        self._is_bdf = data.startswith(b"STARTFONT")
        self._code_points: Collection[int]
        if self._is_bdf:
            _require_unicode(path, data, may_be_unstated=True)
            self._code_points = {int(code) for code in re.findall(rb"^ENCODING +(\d+)", data, re.M)}
        elif data.startswith(b"\x01fcp"):
            _require_unicode(path, data, may_be_unstated=False)
            # A PCF font reveals a missing character by drawing its missing-glyph box.
            self._code_points = range(0x10000)
        else:
            tables = TTFont(io.BytesIO(data), fontNumber=face, lazy=True, recalcBBoxes=False)
            cmap = tables.getBestCmap() if "cmap" in tables else None
            if not cmap:
                raise InputError(f"the font {path} has no Unicode character map")
            self._code_points = cmap.keys() - (_MISSING_FROM_UNIFONT if path == UNIFONT else set())
            self._tables = tables
            self._has_colour = any(table in tables for table in ("CBDT", "COLR", "sbix"))
            if tables.flavor:  # Not every build of Pillow opens WOFF and WOFF2.
                tables.flavor = None
                unpacked = io.BytesIO()
                tables.save(unpacked)
                data = unpacked.getvalue()
        self._choose_size(data, face)

    def _choose_size(self, data: bytes, face: int) -> None:
        def open_at_size(em: int) -> ImageFont.FreeTypeFont | None:
            try:
                # The basic layout gives the same pixels whether or not Raqm is installed.
                return ImageFont.FreeTypeFont(
                    io.BytesIO(data), em, face, layout_engine=ImageFont.Layout.BASIC
                )
            except OSError:
                return None

        if outline := open_at_size(1024):
            ascent, descent = outline.getmetrics()
            font = open_at_size(
                round(self.size / min(max((ascent + descent) / 1024, 1), MAX_LINE_HEIGHT))
            )
        else:  # A bitmap font opens only at its own sizes.
            sizes_by_distance = sorted(range(1, 257), key=lambda em: abs(em - self.size))
            font = next(filter(None, map(open_at_size, sizes_by_distance)), None)
            ascent, descent = font.getmetrics() if font else (0, 0)
        if font is None:
            raise ValueError("it cannot be opened at any size")
        if ascent + descent <= 0:
            ascent = round(0.8 * font.size)
            descent = round(0.2 * font.size)
        self._font = font
        self._scale = 1.0 if outline else self.size / (ascent + descent)
        self._baseline = round(self.size * ascent / (ascent + descent))

    @property
    def characters(self) -> list[str]:
        """Return every character that has a shape, and an icon font's private-use characters.

        A font counts as an icon font if most of its characters are for private use.
        """
        private = list(filter(is_private_use, map(chr, self._code_points))) if self._tables else []
        icons = private if 2 * len(private) > len(self._code_points) else []
        return [*charset_characters("all"), *icons]

    def draw(self, char: str) -> Bitmap:
        """Return the character's bitmap, or raise `NoGlyphError` for a box or a blank."""
        if not (has_shape(char) or is_private_use(char)):
            raise NoGlyphError("not a letter, number, punctuation mark or symbol")
        if ord(char) not in self._code_points:
            raise NoGlyphError("not in the font")
        bitmap = self._rasterise(char)
        if self._is_missing_box(char, bitmap):
            raise NoGlyphError("not in the font")
        return bitmap

    def _is_missing_box(self, char: str, bitmap: Bitmap) -> bool:
        """Return whether a bitmap is the font's missing-glyph box.

        Some fonts map characters to copies of the box, which hinting may draw slightly differently,
        so a near match is settled by comparing outlines.
        """
        if self._missing_box is None:
            return False
        difference = np.abs(bitmap.astype(np.int16) - self._missing_box).sum()
        if not difference or self._tables is None or difference > self._missing_box.sum() / 2:
            return not difference
        outlines = []
        with contextlib.suppress(Exception):  # Bitmap fonts and damaged glyphs have no outline.
            glyphs = self._tables.getGlyphSet()
            for name in (self._tables.getBestCmap()[ord(char)], self._tables.getGlyphName(0)):
                pen = DecomposingRecordingPen(glyphs)
                glyphs[name].draw(pen)
                outlines.append(pen.value)
        return len(outlines) == 2 and outlines[0] == outlines[1]

    def _rasterise(self, char: str) -> Bitmap:
        try:
            left, top, right, bottom = map(int, self._font.getbbox(char, anchor="ls"))
            canvas = Image.new(
                "RGBA" if self._has_colour else "L", (right - left + 2, bottom - top + 2)
            )
            ImageDraw.Draw(canvas).text(
                (1 - left, 1 - top),
                char,
                "black" if self._has_colour else 255,
                self._font,
                anchor="ls",
                embedded_color=self._has_colour,
            )
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise NoGlyphError("cannot be drawn") from error
        ink = extract_ink(canvas) if self._has_colour else canvas
        scale = self._scale
        return place_in_cell(
            ink, (left - 1) * scale, self._baseline + (top - 1) * scale, scale, self.size
        )


def _require_unicode(path: Path, data: bytes, may_be_unstated: bool) -> None:
    """Raise `InputError` unless a BDF or PCF font's CHARSET properties say that it uses Unicode."""
    properties = [
        re.search(rb'CHARSET_%b[\0 \t]+"?([^\0"\r\n]*)' % name, data)
        for name in (b"REGISTRY", b"ENCODING")
    ]
    encoding = b"-".join(match[1].strip() for match in properties if match).decode("latin-1")
    if may_be_unstated and not encoding:
        return
    # Latin-1 and ASCII number their characters as Unicode does.
    if not re.fullmatch(r"ISO10646.*|ISO8859-1|ISO646\.1991-IRV", encoding, re.IGNORECASE):
        raise InputError(
            f"the font {path} is in {f'the encoding {encoding}' if encoding else 'no encoding'}: "
            "use its Unicode (ISO10646) version"
        )


def _decompress(data: bytes) -> bytes:
    """Decompress a gzipped font. FreeType reads .gz itself, but about fifty times more slowly."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    with gzip.open(io.BytesIO(data)) as file:
        data = file.read(limits.MAX_FONT_BYTES + 1)
    if len(data) > limits.MAX_FONT_BYTES:
        raise zlib.error(f"it unpacks to more than {limits.MAX_FONT_BYTES // limits.MEGABYTE} MB")
    return data
