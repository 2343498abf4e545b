"""The grammar of codes and ranges."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toyformer import InputError
from toyformer.data.glyphs.code_points import code_points

CODES = st.characters(exclude_categories=["Cs"]).map(ord)
SPELLINGS = st.sampled_from(
    ["U+{:04X}", "u+{:04x}", "0x{:02X}", "\\U{:08x}", "\\u{{{:x}}}", "&#x{:X};", "&#{};"]
)
PIECES = ["U+", "0x", "\\u", "&#", ";", "{", "}", "-", "..", " ", "?", "4E", "D800", "0", "FF", "٣"]


@settings(max_examples=200)
@given(CODES, CODES, SPELLINGS, st.sampled_from(["-", "..", " - ", "–", "〜"]), st.booleans())
def test_every_spelling_gives_its_numbers(first, last, spelling, dash, bare):
    assert code_points(spelling.format(first)) == range(first, first + 1)
    span = spelling.format(first) + dash + (f"{last:04X}" if bare else spelling.format(last))
    if first <= last:
        assert code_points(span) == range(first, last + 1)
    else:
        with pytest.raises(InputError, match="ends before it starts"):
            code_points(span)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text())
def test_any_text_gives_characters_or_an_input_error(text):
    with contextlib.suppress(InputError):
        span = code_points(text)
        assert re.match(r"[Uu]\+|0[xX]|\\[uU]|&#", text)
        assert (chr(span[0]) + chr(span[-1])).encode()


@pytest.mark.parametrize(
    ("span", "cause"),
    [
        ("U+110000", "past the last"),
        ("0x" + "F" * 9000, "past the last"),
        ("U+D83D", "half of a UTF-16 surrogate pair"),
        ("U+30??", "not a code"),
    ],
    ids=range(4),
)
def test_what_is_no_character_says_why(span, cause):
    with pytest.raises(InputError, match=cause):
        code_points(span)
