r"""Parsing characters that are written as code points.

code  = U+4E2D | 0x4E2D | \u4e2d | \U00004e2d | \u{4e2d} | &#x4E2D; | &#20013;
range = code, then - or .. or a dash, then a code or its digits alone
"""

import functools
import re
import sys
import unicodedata
from collections.abc import Iterable

from toyformer.data.glyphs.characters import characters_in
from toyformer.errors import InputError
from toyformer.support.containers import deduplicate

_HEX = "[0-9A-Fa-f]"
_DASH = r"(?:[-–—~〜]|\.\.)"
_ESCAPE = rf"\\u{_HEX}{{4}}|\\U{_HEX}{{8}}|\\u\{{{_HEX}+\}}|&#[xX]{_HEX}+;|&#[0-9]{{1,9}};"
_SURROGATES = range(0xD800, 0xE000)


def _span_pattern(code: str, digits: str) -> str:
    """Build the regex for a code or a range.

    A range's end that has no prefix must end its word, or `U+0041-CAPITAL` would be a range.
    """
    return rf"(?:{code})(?: ?{_DASH} ?(?:{code})|{_DASH}{digits}\b| {_DASH} {_HEX}{{4,}}\b)?"


_CODE = rf"(?:[Uu]\+|0[xX]){_HEX}{{2,}}\??|{_ESCAPE}"
SPAN_PATTERN = re.compile(_span_pattern(_CODE, f"{_HEX}{{2,}}"))
"""This matches a code or a range that is an item of a list."""

_SPAN_IN_TEXT = re.compile(_span_pattern(rf"[Uu]\+{_HEX}{{4,}}|{_ESCAPE}", f"{_HEX}{{4,}}"))
"""This stricter pattern is for running text, where `0x1F` and `u+ab` are probably not codes."""


def code_points(span: str) -> range:
    """Return the code points that a code or a range stands for.

    >>> "".join(map(chr, code_points("U+3041-3045")))
    'ぁあぃいぅ'
    """
    excerpt = span[:40]
    if not SPAN_PATTERN.fullmatch(span) or "?" in span:
        raise InputError(f"{excerpt!r} is not a code such as U+3041, or a range: U+3041-3096")
    ends = [_parse_code(code.strip()) for code in re.split(_DASH, span)]
    if max(ends) > sys.maxunicode:
        raise InputError(f"{excerpt} goes past the last code point, U+10FFFF")
    if any(end in _SURROGATES for end in ends):
        raise InputError(
            f"{excerpt} is half of a UTF-16 surrogate pair: write the full code point, as in "
            "U+1F600"
        )
    if ends[0] > ends[-1]:
        raise InputError(f"the range {excerpt} ends before it starts")
    return range(ends[0], ends[-1] + 1)


def _parse_code(code: str) -> int:
    if decimal := re.fullmatch(r"&#([0-9]+);", code):
        return int(decimal[1])
    return int(re.findall(f"{_HEX}+", code)[-1], 16)


@functools.lru_cache(2**16)  # Each cell of a table is checked several times.
def is_single_item(cell: str) -> bool:
    """Return whether a cell is empty or holds exactly one character, code or range."""
    return len(cell) < 2 or bool(SPAN_PATTERN.fullmatch(cell)) or len(characters_in(cell[:20])) < 2


def parse_spans(cells: Iterable[str]) -> list[range]:
    """Return the code point ranges in cells that each hold a code, a range or text."""
    spans: list[range] = []
    for cell in deduplicate(cells):
        spans += [code_points(cell)] if SPAN_PATTERN.fullmatch(cell) else _spans_in_text(cell)
    return spans


def _spans_in_text(text: str) -> list[range]:
    """Return the code point ranges in running text.

    Typed characters are normalised. A character written as a code is kept as it is, unless it
    combines with its neighbour.
    """
    spans: list[range] = []

    def replace(match: re.Match[str]) -> str:
        span = code_points(match[0])
        if len(span) == 1 and unicodedata.is_normalized("NFC", chr(span[0])):
            return chr(span[0])
        spans.append(span)
        return " "

    typed = set(characters_in(_SPAN_IN_TEXT.sub(replace, text)))
    return spans + [range(ord(char), ord(char) + 1) for char in typed]
