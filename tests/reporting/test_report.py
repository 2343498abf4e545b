import base64
import html
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import browser
from tests.helpers import RELEASED, need
from toyformer import InputError, cli
from toyformer.commands import report
from toyformer.demos import recall, weights
from toyformer.reporting.figures.glyph_images import enlarge_glyphs, tile_glyphs
from toyformer.runs.folder import load_settings
from toyformer.support.console import command_line

pytestmark = pytest.mark.slow
A4_WITHIN_MARGINS = 680  # pixels, with margins of 15 mm
SMALLEST_TEXT = """() => Math.min(...[...document.body.querySelectorAll("*")].map(
    element => parseFloat(getComputedStyle(element).fontSize)))"""


def page_of(results):
    return html.unescape((results.folder / "report.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    flags = {"charset": "kana", "char": "あ", "memories": [4, 16, 64], "centre": False, "dim": 8}
    return recall.run(stores=["outer", "softmax:beta=9"], out=tmp_path_factory.mktemp("a"), **flags)


@pytest.fixture(scope="module")
def chromium():
    need(browser.CHROMIUM, "Chromium")
    with browser.chromium() as started:
        yield started


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_the_page_is_explored_from_disk(demo, chromium, width, scheme):
    shutil.copy(demo.folder / "report.html", "alone.html")
    size, trouble = {"width": width, "height": 800}, []
    page = chromium.new_page(viewport=size, color_scheme=scheme, has_touch=True)
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda asked: asked.url.startswith(("data:", "file:")) or trouble.append(asked)
    )
    page.goto(Path("alone.html").resolve().as_uri())
    slider, curves = (
        page.get_by_role("slider", name="memories", exact=True),
        page.locator("#curves-1 img:visible"),
    )
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    left, right, y = box["x"] + 3, box["x"] + box["width"] - 3, box["y"] + box["height"] / 2

    def shows(count):
        assert page.locator("output").inner_text() == str(count)
        address = page.get_by_alt_text("outer", exact=True).get_attribute("src")
        shown = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
        assert np.array_equal(
            shown, enlarge_glyphs(tile_glyphs(demo.animation("outer")[count]), height=1)
        )
        return page.locator(".marker:visible").first.bounding_box()["x"] + 1

    first = shows(4)
    page.mouse.move(left, y), page.mouse.down(), page.mouse.move(right, y), page.mouse.up()
    last = shows(64)
    page.touchscreen.tap((left + right) / 2, y)
    assert shows(16) == pytest.approx((first + last) / 2, abs=1)
    slider.press("Home"), slider.press("ArrowRight"), slider.press("ArrowRight")
    assert first < shows(8) < last
    if width > 780:
        figure, picture = demo.figures["curves"], curves.bounding_box()
        share = figure.axes[0].transData.transform((64, 1))[0] / figure.bbox.width
        assert last == pytest.approx(picture["x"] + share * picture["width"], abs=1)

    assert page.evaluate(SMALLEST_TEXT) >= 11
    for picture in page.locator(".drawing img:visible").all():
        svg = base64.b64decode(picture.get_attribute("src").partition(",")[2]).decode()
        points = 100 * min(map(float, re.findall(r"scale\((0\.\d+) -\1\)", svg)))
        scale = picture.bounding_box()["width"] / float(re.search(r'width="([\d.]+)pt', svg)[1])
        assert points * scale >= 11
        assert picture.bounding_box()["width"] <= width
    assert page.evaluate("document.documentElement.scrollWidth") == width
    name = page.get_by_role("rowheader").first
    before = name.bounding_box()["x"]
    page.get_by_role("group").evaluate("table => table.scrollLeft = 999")
    assert name.bounding_box()["x"] == before
    assert not trouble


@pytest.mark.long
def test_a_wide_table_is_seen_to_scroll_and_is_printed_whole(chromium):
    results = report.run(folders=RELEASED / "comparison", out="wide")
    page = chromium.new_page(viewport={"width": 1280, "height": 800})
    page.goto((results.folder / "report.html").resolve().as_uri())
    hint, last = page.get_by_text("Scroll the table"), page.get_by_role("columnheader").last
    expect(hint).to_be_hidden()
    page.set_viewport_size({"width": 390, "height": 800})
    expect(hint).to_be_visible()
    assert last.bounding_box()["x"] > 390

    page.set_viewport_size({"width": A4_WITHIN_MARGINS, "height": 800})
    page.emulate_media(media="print")
    expect(hint).to_be_hidden()
    assert page.get_by_role("columnheader").count() >= 11
    for part in [last, *page.locator(".drawing:visible").all()]:
        box = part.bounding_box()
        assert box["x"] + box["width"] <= A4_WITHIN_MARGINS + 1


def test_a_lost_memory_is_marked_in_the_grid_and_under_the_slider(chromium):
    results = recall.run(stores=["window:size=4"], charset="kana", memories=[4, 8], trials=1)
    assert [results.animation("window:size=4")[m].any() for m in (4, 8)] == [True, False]
    texts = [text.get_text() for text in results.figures["grid"].axes[0].texts]
    assert texts.count("no signal") == 1
    page = chromium.new_page()
    page.goto((results.folder / "report.html").resolve().as_uri())
    expect(page.locator(".cards")).not_to_contain_text("no signal")
    page.get_by_role("slider").press("End")
    expect(page.locator(".cards")).to_contain_text("no signal")


def test_the_page_explains_itself_and_its_command_repeats_the_run(demo):
    page = page_of(demo)
    for expected in ("kana glyphs", "16 × 16", "<dt>outer</dt>", "<dt>ISR</dt>", "<dt>exact</dt>"):
        assert expected in page
    assert all(figure.caption and figure.caption in page for figure in demo.figures.values())
    (command,) = re.findall("<code>(.*)</code>", page)
    cli.main([*shlex.split(command)[1:], "--out", "again"])
    assert load_settings(Path("again")) == load_settings(demo.folder)


def test_a_printed_command_keeps_its_folders_apart_from_a_list():
    flags = {"stores": ["outer", "relu"], "folders": ["a", "b c"]}
    words = shlex.split(command_line("report", flags))[2:]
    assert report.run.parse(words) == flags


def test_a_report_names_the_training_and_what_it_lacks():
    shutil.copytree(RELEASED / "comparison", "runs/two")
    shutil.rmtree("runs/two/delta")
    results = report.run(folders="runs", labels={"least-squares": "<b>LS_1"}, style="paper")
    page = page_of(results)
    assert "is missing some of its models: delta" in page
    assert "<dt>Training steps</dt>" in page
    assert "<b>LS" not in (results.folder / "report.html").read_text("utf-8")
    assert r"b\textgreater{}LS\_1" in (results.folder / "ranking.tex").read_text("utf-8")
    assert set(results.table["label"]) == {"least-squares"}
    words = shlex.split(re.search("<code>toyformer compare(.*?)</code>", page)[1])
    assert words == ["--config", "two"]

    shutil.rmtree("runs/two/least-squares")
    assert "is missing some" in " ".join(report.run(folders="runs/two", panels="isr").notes)
    with pytest.raises(InputError, match="choose from"):
        report.run(folders="runs/two", stores="outer", out="never")
    assert not Path("never").exists()


def test_a_newline_in_a_folders_name_and_a_glyph_table_are_reported():
    for name in ("a\nb", "c"):
        shutil.copytree(RELEASED / "context", name)
    summary = Path("c/summary.json")
    summary.write_text(re.sub(r'"glyphs": "\w+"', '"glyphs": "other"', summary.read_text()))
    page = page_of(report.run(folders=["a\nb", "c", RELEASED / "demos/glyphs"], panels="exact"))
    assert "(a b)" in page
    assert "<h2>Glyphs</h2>" in page


def test_curves_of_trained_models_say_which_glyphs_were_scored():
    results = recall.run(run=RELEASED / "context", char="Aa", memories=[4])
    assert "the glyphs 記憶ぁ" in results.figures["curves"].title


def test_a_report_says_when_real_keys_have_changed():
    keys = np.random.default_rng(0).normal(size=(64, 8))
    np.save("keys.npy", keys)
    weights.run(keys="keys.npy", stores="outer", memories=8, out="run")
    np.save("keys.npy", keys[::-1])
    page = page_of(report.run(folders="run"))
    assert "have changed since" in page
    assert "--keys-fingerprint" not in page
