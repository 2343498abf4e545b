"""demos/from_scratch.py: it stands alone, and its stores are the library's."""

import re
import shutil
import sys

import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from tests.helpers import ROOT, run
from tests.stores.cases import random_inputs
from toyformer import load_glyphs, make_store
from toyformer.demos import from_scratch

FILE = ROOT / "demos/from_scratch.py"


def test_it_is_short_and_imports_nothing_of_toyformer():
    source = FILE.read_text("utf-8")
    assert len(source.splitlines()) <= 200
    assert not re.search(r"^\s*(from|import) toyformer", source, re.M)


@pytest.mark.parametrize("name", ["outer", "relu2", f"softmax:beta={from_scratch.BETA}"])
def test_its_stores_are_the_librarys(name):
    q, k, v, _ = random_inputs(9)
    weights = from_scratch.STORES[name.partition(":")[0]](q @ k.mT)
    assert_close(weights @ v, make_store(name).recall(q, k, v))


@pytest.mark.long
def test_its_glyphs_are_the_librarys():
    expected = torch.tensor(load_glyphs(text="記")["pixels"][:]).flatten() / 255
    assert_close(from_scratch.load_glyphs()[ord("記") - 0x4E00], expected)


@pytest.mark.long
def test_a_copy_in_an_empty_folder_shows_recall_getting_worse():
    said = run(sys.executable, shutil.copy(FILE, ".")).stdout
    shares = {name: float(n) for name, n in re.findall(r"(\w+) among 256 memories: (.*)%", said)}
    assert shares["outer"] < 10
    assert shares["relu2"] > 85
    assert shares["softmax"] > 98
    assert Image.open("from_scratch.png").getextrema() == (0, 255)
