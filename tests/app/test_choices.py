"""Choices as an address, and back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toyformer.app.choices import Choices

START, TABS, STORES = Choices("記", ("outer",)), ["recall", "weights"], ["outer", "my.Own:a=1e+3"]


@given(st.text("記 a&=+%#?"), st.lists(st.sampled_from(STORES), unique=True), st.floats(0.1, 1))
def test_an_address_gives_back_its_choices(text, stores, similarity):
    choices = Choices(text, tuple(stores), tab="weights", similarity=similarity, drawing="f0")
    assert START.from_query(choices.to_query(START, ["dim"]), TABS, STORES) == (choices, "")


@pytest.mark.parametrize(
    "bad", ["dim=1", "beta=nan", "memories=", "tab=x", "mode=x", "drawing=-1", "aged=other.Store"]
)
def test_a_bad_part_is_named_and_the_rest_is_kept(bad):
    choices, warning = START.from_query(f"?{bad}&text=山&__theme=dark", TABS, STORES)
    assert choices == Choices("山", ("outer",))
    assert bad in warning
