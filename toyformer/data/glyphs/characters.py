"""Choosing the characters to draw, from named sets or from typed text."""

import re
import unicodedata
from collections.abc import Container, Iterable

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
    """Return whether this is a letter, number, punctuation mark or symbol."""
    return unicodedata.category(char)[0] in "LNPS" and char not in _SHAPELESS


def is_private_use(char: str) -> bool:
    """Return whether this is a private-use character, as the icons of an icon font are."""
    return unicodedata.category(char) == "Co"


def is_visible(char: str) -> bool:
    """Return False for whitespace and for control, formatting and similar invisible characters."""
    invisible = char.isspace() or unicodedata.category(char) in ("Cc", "Cf", "Cs")
    return not (invisible or _VARIATION_SELECTORS.match(char))


def charset_characters(charset: str) -> Iterable[str]:
    """Return the characters of one of the `CHARSETS`."""
    chars = (chr(code) for low, high in CHARSETS[charset] for code in range(low, high + 1))
    return filter(has_shape, chars)


def characters_in(text: str, keep: Container[str] = ()) -> list[str]:
    """Return the characters that a reader sees in `text`, in order, composed and without spaces.

    Composing also swaps some characters for a look-alike, such as the ohm sign for omega.
    Those in `keep` stay as they are.

    >>> characters_in("\\u1112\\u1161\\u11ab \\u2764\\ufe0f")
    ['한', '❤']
    """
    text = _VARIATION_SELECTORS.sub("", text)
    kept = "".join(c for c in set(text) if c in keep and _has_look_alike(c))
    parts = re.split(f"([{kept}])", text) if kept else [text]
    composed = (p if len(p) == 1 and p in kept else unicodedata.normalize("NFC", p) for p in parts)
    # Lone surrogates are kept, so that undecodable bytes are reported rather than dropped.
    return [c for c in "".join(composed) if is_visible(c) or unicodedata.category(c) == "Cs"]


def _has_look_alike(char: str) -> bool:
    composed = unicodedata.normalize("NFC", char)
    return len(composed) == 1 and composed != char


def word_lengths(text: str) -> list[int]:
    """Return how many of `characters_in(text)` belong to each word."""
    return [len(chars) for chars in map(characters_in, text.split()) if chars]


def describe_characters(chars: Iterable[str], limit: int = 10) -> str:
    """List characters for a message, with code points that identify even the unprintable ones."""
    char_list = list(chars)
    descriptions = [f"{c if c.isprintable() else '?'} (U+{ord(c):04X})" for c in char_list[:limit]]
    return ", ".join(descriptions) + (
        f" and {len(char_list) - limit:,} more" if len(char_list) > limit else ""
    )
