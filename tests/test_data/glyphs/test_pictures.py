"""Folders of pictures: which part is ink, and which character each file is."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from toyformer import InputError, load_glyphs
from toyformer.data.glyphs.pictures import PRIVATE_USE
from toyformer.data.glyphs.table import pixels_of

SHAPE = np.zeros((16, 16), bool)
SHAPE[3:13, 3:5] = SHAPE[11:13, 3:11] = True


def save(name, levels, **options):
    path = Path("mine", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(levels).save(path, **options)


def drawn(ink, paper, side=64):
    return np.where(SHAPE.repeat(side // 16, 0).repeat(side // 16, 1), ink, paper)


def loaded():
    return pixels_of(load_glyphs(font="mine"))[0]


@pytest.mark.parametrize(
    ("name", "ink", "paper", "dtype"),
    [
        ("a.png", 20, 110, "uint8"),
        ("a.png", 240, 150, "uint8"),
        ("a.png", 170, 200, "uint8"),
        ("a.tif", 100, 4000, "uint16"),
        ("a.tif", 4000, 100, "uint16"),
        ("a.tif", 100, 4000, ">u2"),
        ("a.png", 0, 1023, "uint16"),
        ("a.png", 0, 65535, "uint16"),
        ("a.tif", 0.1, 0.9, "float32"),
    ],
)
def test_ink_is_ink_whatever_the_grey_and_the_depth(name, ink, paper, dtype):
    save(name, drawn(ink, paper).astype(dtype))
    bitmap = loaded()
    assert (bitmap[SHAPE].mean() > 200, np.array_equal(bitmap > 127, SHAPE)) == (True, True)
    assert not bitmap[0].any()


def test_a_noisy_photo_in_uneven_light():
    noise = np.random.default_rng(0).normal(0, 4, (256, 256))
    save("a.jpg", (drawn(25, 105, 256) * np.linspace(0.85, 1.15, 256) + noise).astype("uint8"))
    bitmap = loaded()
    assert np.array_equal(bitmap > 127, SHAPE)
    assert bitmap[:, 13:].max() == bitmap[:2].max() == 0


@pytest.mark.slow
def test_a_large_picture_of_sixteen_bits():
    save("a.tif", drawn(np.uint16(0), np.uint16(65535), 4096))
    assert np.array_equal(loaded() > 127, SHAPE)


def test_grey_ink_on_white_stays_grey():
    save("a.png", drawn(155, 255, 16).astype("uint8"))
    assert np.array_equal(loaded(), SHAPE * 100)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_picture_is_turned_as_its_camera_says(dtype):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    save("a.png", drawn(0, 255, 16)[::-1, ::-1].astype(dtype), exif=exif)
    assert np.array_equal(loaded(), SHAPE * 255)


def folder_of(names):
    """Each picture has one more pixel of ink than the one before."""
    for number, name in enumerate(names, 1):
        levels = np.zeros((16, 16), "uint8")
        levels[8, 1 : 1 + number] = 255
        save(f"{name}.png", levels)
    table = load_glyphs(font="mine")
    order = (pixels_of(table) > 0).sum((1, 2)).argsort()
    codes = np.array(table["codepoint"][:])[order].tolist()
    return [code - PRIVATE_USE if code >= PRIVATE_USE else chr(code) for code in codes]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (range(12), range(12)),
        (range(10), "0123456789"),
        (["1", "10", "A"], [0, 1, "A"]),
        (["cats/1", "cats/2", "dogs/1"], range(3)),
        (["A/first", "A/second", "B/first"], range(3)),
        (["top", "deep/er/one"], range(2)),
        (["upper/A", "lower/a", "U+FA46"], "Aa\ufa46"),
        (["bold/A", "thin/A"], range(2)),
        (["a", ".ipynb_checkpoints/a", "._b"], "a"),
    ],
)
def test_names_are_characters_unless_they_only_count(names, expected):
    assert folder_of(names) == list(expected)


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["A", "U+0041"], "one character"), (["U+D800"], "half of a UTF-16 surrogate pair")],
)
def test_names_that_cannot_be_used(names, cause):
    with pytest.raises(InputError, match=cause):
        folder_of(names)
