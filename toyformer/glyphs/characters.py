"""Which characters to draw: named sets, typed text and lists in files."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from toyformer import limits
from toyformer.errors import InputError, suggestion
from toyformer.files import decode, read_bytes

CHARSETS: dict[str, list[tuple[int, int]]] = {
    "han": [(0x4E00, 0x9FFF)],
    "hangul": [(0xAC00, 0xD7A3)],
    "kana": [(0x3041, 0x30FF)],
    "latin": [(0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x24F)],
    "greek": [(0x370, 0x3FF)],
    "cyrillic": [(0x400, 0x4FF)],
    "ascii": [(0x21, 0x7E)],
    "all": [(0x21, 0x10FFFF)],
}

# Fillers and replacement marks count as letters or symbols, yet have no shape of their own.
_SHAPELESS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\ufffd"
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def has_shape(char: str) -> bool:
    """Whether this is a letter, number, punctuation mark or symbol."""
    return unicodedata.category(char)[0] in "LNPS" and char not in _SHAPELESS


def named_characters(charset: str) -> Iterable[str]:
    """The members of one of `CHARSETS`."""
    everything = (chr(code) for low, high in CHARSETS[charset] for code in range(low, high + 1))
    return filter(has_shape, everything)


def characters_in(text: str) -> list[str]:
    """The characters that a reader sees in `text`, in order: composed, and with no spacing.

    >>> characters_in("\\u1112\\u1161\\u11ab \\u2764\\ufe0f")
    ['한', '❤']
    """
    composed = unicodedata.normalize("NFC", _VARIATION_SELECTORS.sub("", text))
    return [c for c in composed if not c.isspace() and unicodedata.category(c) not in ("Cc", "Cf")]


def word_lengths(text: str) -> list[int]:
    """How many of `characters_in(text)` each word has."""
    return [len(chars) for chars in map(characters_in, text.split()) if chars]


def read_list(charset: str, encoding: str | None) -> list[str]:
    """The characters in a file: run together, spaced, one a line, with commas, or as U+8A18."""
    path = Path(charset).expanduser()
    if not path.exists():
        raise InputError(
            f"unknown charset {charset!r}{suggestion(charset, CHARSETS)}: "
            f"give one of {', '.join(CHARSETS)}, or a file of characters"
        )
    text = decode(read_bytes(path, "character list", limits.MAX_LIST_BYTES), path, encoding)
    text = re.sub(r"U\+(10[0-9A-F]{4}|[0-9A-F]{4,5})", _from_code, text, flags=re.IGNORECASE)
    text = unicodedata.normalize("NFC", _VARIATION_SELECTORS.sub("", text))
    return characters_in(_without_separators(text, path.suffix.lower() in (".csv", ".tsv")))


def _from_code(match: re.Match[str]) -> str:
    return chr(int(match[1], 16))


def _without_separators(text: str, spreadsheet: bool) -> str:
    """Commas and quotes are characters too, unless they plainly just keep single ones apart."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not spreadsheet and any(len(line) == 1 and line in ',;，、"' for line in lines):
        return text
    for separator in ",;，、\t":
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            continue
        cells = [cell.strip() for row in rows for cell in row]
        if all(len(cell) <= 1 for cell in cells):
            return " ".join(cells)
    if spreadsheet and re.search("[,;\t]", text):
        raise InputError(
            "a character list in a spreadsheet needs one character to a cell, with no header"
        )
    return text


def describe(chars: Iterable[str], most: int = 10) -> str:
    """Characters with their code points, which show even where they do not."""
    listed = list(chars)
    named = [f"{c if c.isprintable() else '?'} (U+{ord(c):04X})" for c in listed[:most]]
    return ", ".join(named) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
