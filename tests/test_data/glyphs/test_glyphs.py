"""Fonts, tables and the cache."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTCollection, TTFont
from PIL import Image, ImageDraw, ImageFont

from tests.helpers import need
from toyformer import InputError, load_glyphs
from toyformer.commands import glyphs
from toyformer.config import GlyphSource
from toyformer.data.glyphs import GlyphSet, load_glyph_set
from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.data.glyphs.loading import with_extra_glyphs
from toyformer.data.glyphs.table import pixels_of
from toyformer.evaluation.metrics import identified

SYSTEM_FONTS = Path("/usr/share/fonts")


def system_font(name):
    return need(next(SYSTEM_FONTS.rglob(name), None), f"the font {name}")


def contents(table):
    return table["char"][:], table["split"][:], pixels_of(table).tobytes()


def build_font(path, boxes, mapped=None, variable=False):
    """A font whose glyphs are rectangles (left, bottom, right, top), or None for no outline."""
    boxes = {".notdef": (100, 0, 500, 700), **boxes}
    outlines = {}
    for name, box in boxes.items():
        pen = TTGlyphPen(None)
        if box:
            left, bottom, right, top = box
            pen.moveTo((left, bottom))
            for corner in [(left, top), (right, top), (right, bottom)]:
                pen.lineTo(corner)
            pen.closePath()
        outlines[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(boxes))
    builder.setupCharacterMap({ord(c): c for c in list(boxes)[1:]} if mapped is None else mapped)
    builder.setupGlyf(outlines)
    builder.setupHorizontalMetrics(
        {name: (1000, box[0] if box else 0) for name, box in boxes.items()}
    )
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Test", "styleName": "Regular"})
    builder.setupPost()
    if variable:
        builder.setupFvar([("wght", 100, 400, 900, "Weight")], [])
        builder.setupGvar({name: [] for name in boxes})
    builder.save(path)
    return path


def test_the_default_table():
    table = load_glyphs()
    pixels, split = pixels_of(table), np.array(table["split"][:])
    assert isinstance(table, Dataset)
    assert table.column_names == ["char", "codepoint", "aliases", "split", "pixels"]
    assert len({bitmap.tobytes() for bitmap in pixels}) == len(table) == 20991
    assert (pixels.dtype, set(np.unique(pixels))) == (np.uint8, {0, 255})
    assert [(split == name).sum() for name in ("train", "validation", "test")] == [
        16793,
        2099,
        2099,
    ]
    for char in "記憶":
        row, plain = table["char"][:].index(char), Image.new("L", (16, 16))
        font = ImageFont.FreeTypeFont(UNIFONT, 16, layout_engine=ImageFont.Layout.BASIC)
        ImageDraw.Draw(plain).text((0, 14), char, 255, font, anchor="ls")
        assert split[row] == "test"
        assert table[row]["pixels"] == np.asarray(plain).tolist()


def test_characters_that_a_font_lacks_are_named():
    with pytest.warns(UserWarning, match="中.*文.*not in the font"):
        assert load_glyphs(text="A中文", font=system_font("DejaVuSans.ttf"))["char"][:] == ["A"]


@pytest.mark.parametrize("size", [16, 32])
def test_descenders_are_whole(size):
    path = system_font("DejaVuSans.ttf")
    table = load_glyphs(text="gjpqy", font=path, size=size)
    font = ImageFont.FreeTypeFont(path, round(size / 1.164), layout_engine=ImageFont.Layout.BASIC)
    for char, bitmap in zip(table["char"][:], pixels_of(table), strict=True):
        roomy = Image.new("L", (200, 200))
        ImageDraw.Draw(roomy).text((80, 80), char, 255, font)
        assert bitmap.sum() == np.asarray(roomy).sum()


def test_ink_is_never_cut_however_far_it_overhangs():
    boxes = {"a": (0, 0, 500, 500), "b": (-3000, 2000, -2500, 2500), "c": (0, 0, 4000, 1000)}
    a, b, c = pixels_of(load_glyphs(text="abc", font=build_font("far.ttf", boxes)))
    assert a.sum() == b.sum()
    assert (c.any(0).sum(), c.any(1).sum()) == (16, 4)


@pytest.mark.parametrize("size", [16, 24])
@pytest.mark.parametrize(
    ("name", "text"),
    [("wqy-microhei.ttc", "中文"), ("9x18.pcf.gz", "Ag"), ("NotoColorEmoji.ttf", "🍎🐍")],
)
def test_system_fonts_give_glyphs_at_the_size_asked_for(name, text, size):
    with pytest.warns(UserWarning, match="ཀ"):
        table = load_glyphs(text=text + "ཀ", font=system_font(name), size=size)
    pixels = pixels_of(table)
    assert (table["char"][:], pixels.shape) == (list(text), (2, size, size))
    assert all(size / 3 < (bitmap > 127).any(1).sum() <= size for bitmap in pixels)


def test_web_fonts_variable_fonts_and_collections():
    shapes = {"a": (0, 0, 500, 500), "b": (0, 0, 250, 750)}
    expected = contents(load_glyphs(text="ab", font=build_font("plain.ttf", shapes)))
    for flavor in ("woff", "woff2"):
        font = TTFont("plain.ttf")
        font.flavor = flavor
        font.save(f"web.{flavor}")
    collection = TTCollection()
    collection.fonts = [TTFont(build_font("other.ttf", {"z": shapes["a"]})), TTFont("plain.ttf")]
    collection.save("both.ttc")
    for path in ("web.woff", "web.woff2", build_font("variable.ttf", shapes, variable=True)):
        assert contents(load_glyphs(text="ab", font=path)) == expected
    assert contents(load_glyphs(text="ab", font="both.ttc", face=1)) == expected
    with pytest.raises(InputError, match="--face 2"):
        load_glyphs(text="ab", font="both.ttc", face=2)


def build_bdf(registry, encoding):
    stated = f'CHARSET_REGISTRY "{registry}"\nCHARSET_ENCODING "{encoding}"\n' if registry else ""
    header = "STARTFONT 2.1\nFONT t\nSIZE 8 72 72\nFONTBOUNDINGBOX 8 8 0 -2\n"
    header += f"STARTPROPERTIES {5 if registry else 3}\nPIXEL_SIZE 8\nFONT_ASCENT 6\n"
    header += f"FONT_DESCENT 2\n{stated}ENDPROPERTIES\nCHARS 2\n"
    glyph = "STARTCHAR c{0}\nENCODING {0}\nSWIDTH 1000 0\nDWIDTH 8 0\n"
    glyph += "BBX 8 2 0 0\nBITMAP\n{1}\n{1}\nENDCHAR\n"
    glyphs = glyph.format(65, "F0") + glyph.format(0xE4, "FF")
    Path("t.bdf").write_text(header + glyphs + "ENDFONT\n")
    return "t.bdf"


@pytest.mark.parametrize("encoding", [("ISO10646", 1), ("iso8859", 1), (None, None)])
def test_a_bdf_font(encoding):
    table = load_glyphs("latin", font=build_bdf(*encoding))
    assert table["char"][:] == ["A", "ä"]
    assert (pixels_of(table) == 255).sum((1, 2)).tolist() == [32, 64]


def test_a_font_in_a_legacy_encoding_is_refused_for_that():
    for font, encoding in {
        build_bdf("ISO8859", 5): "ISO8859-5",
        system_font("9x18-ISO8859-5.pcf.gz"): "ISO8859-5",
        system_font("9x18-ISO8859-15.pcf.gz"): "ISO8859-15",
        system_font("k14.pcf.gz"): "JISX0208",
    }.items():
        with pytest.raises(InputError, match=f"is in the encoding {encoding}"):
            load_glyphs("cyrillic", font=font)
    assert load_glyphs(text="é", font=system_font("9x18-ISO8859-1.pcf.gz"))["char"][:] == ["é"]


def test_an_icon_font_draws_its_private_use_codes():
    boxes = {"home": (0, 0, 500, 500), "star": (0, 0, 250, 750)}
    font = build_font("icons.ttf", boxes, mapped={0xE000: "home", 0xF0001: "star"})
    Path("icons.txt").write_text("U+E000 U+F0001")
    for chosen in ({"charset": "icons.txt"}, {"text": "\ue000\U000f0001"}, {"charset": "all"}):
        assert load_glyphs(**chosen, font=font)["codepoint"][:] == [0xE000, 0xF0001]
    with pytest.raises(InputError, match="not in the font"):
        load_glyphs("icons.txt")


def test_boxes_blanks_and_broken_glyphs_are_skipped_and_counted():
    boxes = {"a": (0, 0, 500, 500), "b": None, "c": (100, 0, 500, 700), "d": (0, 0, 300, 300)}
    font = TTFont(build_font("odd.ttf", boxes))
    start = font.reader.tables["glyf"].offset + font["loca"][4]
    data = bytearray(Path("odd.ttf").read_bytes())
    data[start : start + 2] = b"\x7f\xff"  # d now claims 32,767 contours
    Path("odd.ttf").write_bytes(data)
    with pytest.warns(UserWarning, match="left out"):
        table = glyphs.run(text="abcde", font="odd.ttf").table
    assert table.groupby("reason")["char"].sum().to_dict() == {
        "": "a",
        "blank": "b",
        "not in the font": "ce",
        "cannot be drawn": "d",
    }


def test_fonts_that_cannot_be_used_say_why():
    Path("text.ttf").write_text("not a font")
    Path("half.otf").write_bytes(UNIFONT.read_bytes()[:100_000])
    for font, complaint in {
        build_font("blank.ttf", {"a": None}): "none of the characters can be drawn.*blank",
        build_font("unmapped.ttf", {"a": (0, 0, 9, 9)}, mapped={}): "no Unicode character map",
        "/nowhere/DejaVuSans.ttf": "does not exist",
        "text.ttf": "not a readable font",
        "half.otf": "not a readable font",
    }.items():
        with pytest.raises(InputError, match=complaint):
            load_glyphs(text="a", font=font)


@pytest.mark.parametrize(
    ("text", "char"), [("\u1112\u1161\u11ab", "한"), ("\u2764\ufe0f", "❤"), ("AΑА", "A")]
)
def test_what_reads_as_one_character_is_one_glyph(text, char):
    assert load_glyphs(text=text)["char"][:] == [char]


def test_twins_are_one_memory_under_any_of_their_names():
    assert GlyphSet(load_glyphs(text="AΑАb")).rows("АbΑA").tolist() == [0, 1, 0, 0]


def test_added_characters_are_test_glyphs_or_aliases_and_move_no_other():
    source = GlyphSource(text="ΑБВГДЕЖЗИКЛ")  # its first letter is Greek
    before = load_glyph_set(source)
    after = with_extra_glyphs(before, "A b 中 Б", source)
    whole = GlyphSet(load_glyphs(text=f"{source.text}Ab中"))
    assert (after.chars, after.fingerprint) == (whole.chars, whole.fingerprint)
    assert after.table["aliases"][:] == whole.table["aliases"][:]
    splits = [after.table["split"][row] for row in after.rows(f"{source.text}b中").tolist()]
    assert splits == [*before.table["split"][:], "test", "test"]
    assert with_extra_glyphs(before, "中bA", source) is after
    assert with_extra_glyphs(before, "c", source).chars == ["c", *before.chars]
    for text in ("Б😀", "c😀"):
        with pytest.raises(InputError, match=r"^😀 \(U\+1F600\): not in the font.*--font"):
            with_extra_glyphs(before, text, source)


def test_a_saved_table_and_exported_pictures_stand_in_for_the_font():
    source = {"text": "Aa/=█", "size": 11}
    folder = glyphs.run(**source, export=True).folder
    names = sorted(path.name for path in (folder / "pictures").iterdir())
    assert names == ["U+002F.png", "U+003D.png", "U+0041.png", "U+0061.png", "U+2588.png"]
    expected = contents(load_glyphs(**source))
    assert contents(load_glyphs(font=folder)) == expected
    assert contents(load_glyphs(font=folder / "pictures", size=11)) == expected
    assert pixels_of(load_glyphs(text="a", font=folder / "glyphs.parquet", size=22)).shape == (
        1,
        22,
        22,
    )
    # No formula in a spreadsheet.
    assert "'=" in pd.read_csv(folder / "results.csv")["char"].tolist()


def test_a_folder_of_pictures():
    Path("mine").mkdir()
    for name, paper, ink, box in [
        ("猫.png", "white", "black", 0),
        ("dog.jpg", "black", "white", 32),
    ]:
        picture = Image.new("RGB", (64, 64), paper)
        ImageDraw.Draw(picture).rectangle((box + 8, 8, box + 23, 23), ink)
        picture.save(f"mine/{name}")
    Path("mine/broken.png").write_text("no picture")
    with pytest.warns(UserWarning, match="cannot be drawn"):
        table = load_glyphs(font="mine")
    assert table["char"][0] == "猫"
    assert (pixels_of(table) > 127).sum((1, 2)).tolist() == [16, 16]


def test_the_cache_follows_contents_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("TOYFORMER_CACHE", str(tmp_path / "cache"))
    first = contents(load_glyphs(text="a", font=build_font("f.ttf", {"a": (0, 0, 500, 500)})))
    (cached,) = Path("cache").glob("*.parquet")
    written, whole = cached.stat().st_mtime_ns, cached.read_bytes()
    assert contents(load_glyphs(text="a", font=shutil.copy("f.ttf", "renamed.ttf"))) == first
    assert (list(Path("cache").glob("*.parquet")), cached.stat().st_mtime_ns) == ([cached], written)
    for damaged in (whole[: len(whole) // 2], whole[:20] + b"\xff" * 8 + whole[28:]):
        cached.write_bytes(damaged)
        assert contents(load_glyphs(text="a", font="f.ttf")) == first
        assert cached.read_bytes() == whole
    assert (
        contents(load_glyphs(text="a", font=build_font("f.ttf", {"a": (0, 0, 900, 500)}))) != first
    )
    monkeypatch.setenv("TOYFORMER_CACHE", str(tmp_path / "f.ttf" / "below-a-file"))
    assert contents(load_glyphs(text="a", font="renamed.ttf")) == first


@pytest.mark.slow
@pytest.mark.long
def test_two_processes_fill_the_cache_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TOYFORMER_CACHE", str(tmp_path))
    command = [
        sys.executable,
        "-c",
        "import toyformer; print(len(toyformer.load_glyphs('hangul')))",
    ]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [process.communicate()[0] for process in both] == ["11172\n"] * 2
    assert len(list(tmp_path.glob("*.parquet"))) == 1


def test_a_file_past_the_limit_is_not_read():
    with Path("huge.txt").open("wb") as file:
        file.truncate(17 * 2**20)
    with pytest.raises(InputError, match="limit of 16 MB"):
        load_glyphs("huge.txt")


def test_the_quick_test_for_the_nearest_glyph_agrees_with_the_full_search():
    glyphs, random = GlyphSet(load_glyphs()), torch.Generator().manual_seed(0)
    rows = torch.randint(len(glyphs), (2, 150), generator=random)
    pictures = glyphs.pixels[rows] + 1.8 * torch.randn(2, 150, 16, 16, generator=random)
    found = identified(pictures, rows, glyphs)
    assert torch.equal(found, glyphs.nearest(pictures) == rows)
    assert 0.2 < found.float().mean() < 0.8
