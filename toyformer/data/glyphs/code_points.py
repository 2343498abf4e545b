r"""Characters that are named by number.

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
from toyformer.support.containers import distinct

_HEX = "[0-9A-Fa-f]"
_TO = r"(?:[-–—~〜]|\.\.)"
_ESCAPE = rf"\\u{_HEX}{{4}}|\\U{_HEX}{{8}}|\\u\{{{_HEX}+\}}|&#[xX]{_HEX}+;|&#[0-9]{{1,9}};"
_SURROGATES = range(0xD800, 0xE000)


def _span(code: str, digits: str) -> str:
    """A code or a range. Digits alone must end their word, or `U+0041-CAPITAL` would be one."""
    return rf"(?:{code})(?: ?{_TO} ?(?:{code})|{_TO}{digits}\b| {_TO} {_HEX}{{4,}}\b)?"


_CODE = rf"(?:[Uu]\+|0[xX]){_HEX}{{2,}}\??|{_ESCAPE}"
SPAN = re.compile(_span(_CODE, f"{_HEX}{{2,}}"))
"""A code or a range, where a list has its items."""

_SPAN_IN_TEXT = re.compile(_span(rf"[Uu]\+{_HEX}{{4,}}|{_ESCAPE}", f"{_HEX}{{4,}}"))
"""The same in running text, in which `0x1F` and `u+ab` are more likely to be just text."""


def code_points(span: str) -> range:
    """The numbers that a code or a range stands for.

    >>> "".join(map(chr, code_points("U+3041-3045")))
    'ぁあぃいぅ'
    """
    shown = span[:40]
    if not SPAN.fullmatch(span) or "?" in span:
        raise InputError(f"{shown!r} is not a code such as U+3041, or a range: U+3041-3096")
    ends = [_number(code.strip()) for code in re.split(_TO, span)]
    if max(ends) > sys.maxunicode:
        raise InputError(f"{shown} goes past the last code point, U+10FFFF")
    if any(end in _SURROGATES for end in ends):
        raise InputError(f"{shown} is half of a UTF-16 pair: write the whole, as in U+1F600")
    if ends[0] > ends[-1]:
        raise InputError(f"the range {shown} ends before it starts")
    return range(ends[0], ends[-1] + 1)


def _number(code: str) -> int:
    if decimal := re.fullmatch(r"&#([0-9]+);", code):
        return int(decimal[1])
    return int(re.findall(f"{_HEX}+", code)[-1], 16)


@functools.lru_cache(2**16)  # a table's cells are asked about several times
def is_item(cell: str) -> bool:
    """Whether this is empty, one character, one code or one range."""
    return len(cell) < 2 or bool(SPAN.fullmatch(cell)) or len(characters_in(cell[:20])) < 2


def spans_of(cells: Iterable[str]) -> list[range]:
    """The code points of cells, each of which is a code, a range, or text."""
    spans: list[range] = []
    for cell in distinct(cells):
        spans += [code_points(cell)] if SPAN.fullmatch(cell) else _in_text(cell)
    return spans


def _in_text(text: str) -> list[range]:
    """Typed characters are normalised. One named by its code is kept, unless it joins another."""
    spans: list[range] = []

    def replace(match: re.Match[str]) -> str:
        span = code_points(match[0])
        if len(span) == 1 and unicodedata.is_normalized("NFC", chr(span[0])):
            return chr(span[0])
        spans.append(span)
        return " "

    typed = set(characters_in(_SPAN_IN_TEXT.sub(replace, text)))
    return spans + [range(ord(char), ord(char) + 1) for char in typed]
