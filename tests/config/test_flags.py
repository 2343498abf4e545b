"""Lists of numbers, as people type them."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toyformer import InputError
from toyformer.config import Settings, flags, validate_settings


class Numbers(Settings):
    memories: flags.OptionalMemoryCounts = None
    seeds: flags.Seeds = (0,)
    steps: flags.Count = 1


def read(name, typed):
    return getattr(validate_settings(Numbers, {name: typed}), name)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("memories", ["16,128"], (16, 128)),
        ("memories", ["4,16,64,256,1024"], (4, 16, 64, 256, 1024)),
        ("memories", ["16", "384"], (16, 384)),
        ("memories", ["[4k,", "1M]"], (4096, 2**20)),
        ("seeds", ["0-4"], (0, 1, 2, 3, 4)),
        ("seeds", ["7,1-2"], (7, 1, 2)),
        ("steps", "1e3", 1000),
    ],
)
def test_what_was_meant(name, typed, meant):
    assert read(name, typed) == meant


@pytest.mark.parametrize(
    ("name", "typed", "cause"),
    [
        *[
            ("memories", [n], "leave out the comma")
            for n in ("16,384", "1,000", "4,8,192", "1,048,576")
        ],
        ("memories", ["16.384"], "without a point"),
        ("steps", "1.000", "without a point"),
        ("steps", "1,000", "steps should be a valid integer"),
        ("seeds", ["4-0"], "from low to high"),
        ("seeds", ["0-4000000000"], "at most 1,000"),
    ],
)
def test_what_is_ambiguous(name, typed, cause):
    with pytest.raises(InputError, match=cause):
        read(name, typed)


@settings(max_examples=200)
@given(st.lists(st.integers(1, 2**28), min_size=1), st.sampled_from([" ", ", "]))
def test_any_list_comes_back(numbers, between):
    assert read("memories", between.join(map(str, numbers))) == tuple(sorted(set(numbers)))


@settings(max_examples=500)
@given(st.sampled_from(["memories", "seeds"]), st.text("0123456789,.-–+ekM[] _٣²n", max_size=24))
def test_any_text_gives_whole_numbers_or_an_input_error(name, text):
    with contextlib.suppress(InputError):
        assert all(type(number) is int and 0 <= number < 2**32 for number in read(name, text))
