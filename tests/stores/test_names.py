"""Any text names the right store, or is refused."""

import contextlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from toyformer import STORES, InputError, make_store
from toyformer.stores import name_of
from toyformer.support import plugins

OPTIONS = sorted({option for name in STORES for option in vars(make_store(name))})
# No dots: a name with one is imported, and a test must not import modules at random.
junk = st.text(st.characters(exclude_characters="."), max_size=12)
numbers = st.one_of(st.integers(), st.integers(0, 9), st.floats(), st.floats(0, 1)).map(str)
setting = st.builds("{}={}".format, st.sampled_from(OPTIONS) | junk, numbers | junk)


@settings(max_examples=300)
@given(st.sampled_from(STORES) | junk, st.lists(setting | junk, max_size=2))
@example("softmax", ["beta=1" + "0" * 400])
@example("softmax", ["beta=" + "9" * 10**5])
@example("softmax", ["beta=true"])
@example("softmax", ["beta=1e+3"])
@example("window", ["size=3"])
def test_any_text_gives_the_right_store_or_an_input_error(name, settings):
    spec = ":".join([name, *settings])
    with contextlib.suppress(InputError):
        store = make_store(spec)
        name, *settings = spec.split(":")
        options = {key.strip(): float(text) for key, text in (s.split("=") for s in settings)}
        assert vars(store) == pytest.approx(vars(make_store(name)) | options)
        assert make_store(name_of(store)) == store


@pytest.mark.parametrize("spec", ["", ":beta=2", ".Mine", "a..b", "a/b.py", "a b", "x:a b=1", "x:"])
def test_junk_is_refused_before_anything_is_imported(spec):
    with pytest.raises(InputError, match="cannot read"):
        plugins.parse_spec(spec)
