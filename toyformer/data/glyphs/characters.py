"""Which characters to draw: named sets and typed text."""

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
    """Whether this is a letter, number, punctuation mark or symbol."""
    return unicodedata.category(char)[0] in "LNPS" and char not in _SHAPELESS


def is_private(char: str) -> bool:
    """Whether Unicode leaves this code to each font's own use. Icon fonts keep their icons here."""
    return unicodedata.category(char) == "Co"


def is_visible(char: str) -> bool:
    """Whether this is more than spacing, or an instruction about its neighbours."""
    unseen = char.isspace() or unicodedata.category(char) in ("Cc", "Cf", "Cs")
    return not (unseen or _VARIATION_SELECTORS.match(char))


def named_characters(charset: str) -> Iterable[str]:
    """The members of one of `CHARSETS`."""
    everything = (chr(code) for low, high in CHARSETS[charset] for code in range(low, high + 1))
    return filter(has_shape, everything)


def characters_in(text: str, keep: Container[str] = ()) -> list[str]:
    """The characters that a reader sees in `text`, in order: composed, and with no spacing.

    Composing also swaps some characters for a look-alike, such as the ohm sign for omega.
    Those in `keep` stay as they are.

    >>> characters_in("\\u1112\\u1161\\u11ab \\u2764\\ufe0f")
    ['한', '❤']
    """
    text = _VARIATION_SELECTORS.sub("", text)
    kept = "".join(c for c in set(text) if c in keep and _has_look_alike(c))
    parts = re.split(f"([{kept}])", text) if kept else [text]
    composed = (p if len(p) == 1 and p in kept else unicodedata.normalize("NFC", p) for p in parts)
    # Half of a UTF-16 pair stays, so that bytes which were no text are reported and not dropped.
    return [c for c in "".join(composed) if is_visible(c) or unicodedata.category(c) == "Cs"]


def _has_look_alike(char: str) -> bool:
    composed = unicodedata.normalize("NFC", char)
    return len(composed) == 1 and composed != char


def word_lengths(text: str) -> list[int]:
    """How many of `characters_in(text)` each word has."""
    return [len(chars) for chars in map(characters_in, text.split()) if chars]


def describe(chars: Iterable[str], most: int = 10) -> str:
    """Characters with their code points, which show even where they do not."""
    listed = list(chars)
    named = [f"{c if c.isprintable() else '?'} (U+{ord(c):04X})" for c in listed[:most]]
    return ", ".join(named) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
